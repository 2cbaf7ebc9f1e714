// Package tunnel is the link from a gateway to a copy of a service: TLS 1.3 as far as a relay on the
// copy's node, and plain bytes from there. Each end knows the other's public key, so there is no CA.
package tunnel

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
)

var errWrongKey = errors.New("the other end does not have the expected key")

// Key is what one end proves itself with.
type Key struct {
	// Public is what the other end has to know.
	Public      string
	certificate tls.Certificate
}

// NewKey gives the same key for the same 32 bytes, and a random one for nil.
func NewKey(seed []byte) (*Key, error) {
	if seed == nil {
		seed = make([]byte, ed25519.SeedSize)
		_, _ = rand.Read(seed) // never fails
	}
	private := ed25519.NewKeyFromSeed(seed)
	// It only carries the key: nobody looks at its names or dates.
	blank := &x509.Certificate{}
	signed, err := x509.CreateCertificate(rand.Reader, blank, blank, private.Public(), private)
	if err != nil {
		return nil, fmt.Errorf("make a certificate: %w", err)
	}
	return &Key{Public: spell(private.Public().(ed25519.PublicKey)), certificate: tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: private}}, nil
}

func spell(public ed25519.PublicKey) string { return base64.RawStdEncoding.EncodeToString(public) }

// config serves either end, and accepts only the holder of one public key.
func (k *Key) config(peer string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{k.certificate}, SessionTicketsDisabled: true,
		// VerifyConnection takes the place of a CA. The handshake still proves that the peer has the private key.
		InsecureSkipVerify: true, ClientAuth: tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			if public, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey); !ok || spell(public) != peer {
				return errWrongKey
			}
			return nil
		},
	}
}
