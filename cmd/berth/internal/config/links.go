package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"path/filepath"

	"github.com/rs/zerolog"

	"github.com/berth-scheduler/berth/cmd/berth/internal/pki"
	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
)

// KeyPair names a certificate and its key, both in PEM.
type KeyPair struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

func (k *KeyPair) validate() (ps model.Problems) {
	if k != nil && (k.Cert == "" || k.Key == "") {
		ps.Add("", "write it as {cert: server.pem, key: server.key}", "it needs both cert and key")
	}
	return ps
}

func (k *KeyPair) locate(dir string) {
	if k != nil {
		locate(dir, &k.Cert, &k.Key)
	}
}

// locate makes paths in a config file relative to its directory.
func locate(dir string, paths ...*string) {
	for _, path := range paths {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(dir, *path)
		}
	}
}

func readCA(ca, dir string) (pool *x509.CertPool, ps model.Problems) {
	pool, err := client.ReadCA(ca, dir)
	if err != nil {
		ps.Add("ca", "name the ca.pem that berth init wrote; a path is relative to this file", "%s", err)
	}
	return pool, ps
}

// Locate reads the CA, and makes the paths in a valid config relative to its directory.
func (s *Server) Locate(dir string) (ps model.Problems) {
	s.TLS.locate(dir)
	if s.Broker != nil {
		s.Broker.TLS.locate(dir)
		locate(dir, &s.Broker.DataDir)
	}
	s.roots, ps = readCA(s.CA, dir)
	return ps
}

// Internal is the services' account of the broker.
func (s *Server) Internal() bus.Target {
	return bus.Target{URL: s.NATS, CA: s.roots, Replicas: s.replicas()}
}

// Public is the account of the public streams.
func (s *Server) Public() bus.Target {
	return bus.Target{URL: s.PublicNATS, CA: s.roots, Replicas: s.replicas()}
}

func (s *Server) replicas() int {
	if s.Replicas != nil {
		return *s.Replicas
	}
	address, _ := bus.ParseURL(s.NATS)
	if s.Broker != nil {
		return DefaultReplicas(len(s.Broker.Servers))
	}
	return DefaultReplicas(len(address.Hosts))
}

// DefaultReplicas is how many of so many servers keep each stream.
func DefaultReplicas(servers int) int {
	if servers >= 3 {
		return 3
	}
	return 1
}

// ListenAPI opens intake's listener, and returns its URL. The address may be empty, for the config's.
func (s *Server) ListenAPI(address string, log zerolog.Logger) (net.Listener, string, error) {
	// HTTP/2 has pings, by which a client tells a frozen intake from a quiet one.
	return s.listen(cmp.Or(address, s.Listen), log, "h2", "http/1.1")
}

// ListenGateway is ListenAPI for the placer.
func (s *Server) ListenGateway(address string, log zerolog.Logger) (net.Listener, string, error) {
	return s.listen(cmp.Or(address, s.GatewayListen, DefaultGatewayListen), log)
}

func (s *Server) listen(address string, log zerolog.Logger, protocols ...string) (net.Listener, string, error) {
	if err := checkListener(address, s.TLS); err != nil {
		return nil, "", err
	}
	secure, err := s.TLS.load(log)
	if err != nil {
		return nil, "", err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, "", err
	}
	if secure == nil {
		return listener, "http://" + listener.Addr().String(), nil
	}
	secure.NextProtos = protocols
	return tls.NewListener(listener, secure), "https://" + listener.Addr().String(), nil
}

// load returns nil for a pair that is nil.
func (k *KeyPair) load(log zerolog.Logger) (*tls.Config, error) {
	if k == nil {
		return nil, nil
	}
	return pki.Load(k.Cert, k.Key, log)
}

func checkListener(address string, pair *KeyPair) error {
	if _, _, err := splitAddress(address); err != nil || pair != nil {
		return err
	}
	return CheckLoopback(address)
}

func splitAddress(address string) (host string, port uint16, err error) {
	host, portText, err := net.SplitHostPort(address)
	if _, scanErr := fmt.Sscan(portText, &port); err != nil || scanErr != nil || fmt.Sprint(port) != portText {
		return "", 0, fmt.Errorf("%q is not host:port", address)
	}
	return host, port, nil
}

// CheckLoopback refuses an address that other machines could reach, since credentials would travel to it in the clear.
func CheckLoopback(address string) error {
	host, _, err := splitAddress(address)
	if err == nil && !model.IsLoopback(host) {
		err = fmt.Errorf("%q is not a loopback address, and any other needs TLS", address)
	}
	return err
}

func checkNATS(ps *model.Problems, field, url string) bus.Address {
	const hint = "berth init and berth dev each write a complete file"
	address, err := bus.ParseURL(url)
	if url == "" {
		ps.Add(field, hint, "the broker's URL is required")
	} else if err != nil {
		ps.Add(field, hint, "%s", err)
	}
	return address
}
