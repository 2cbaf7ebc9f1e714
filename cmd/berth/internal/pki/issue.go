// Package pki makes a cluster's certificates, and serves them from their files.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

const (
	authorityLifetime = 10 * 365 * 24 * time.Hour
	// Some systems refuse a server's certificate that lasts longer than 825 days.
	certificateLifetime = 2 * 365 * 24 * time.Hour
	// clockSlack lets a machine whose clock is behind accept a new certificate.
	clockSlack = time.Hour
)

// Pair is a certificate and its key.
type Pair struct {
	Cert *x509.Certificate
	Key  crypto.Signer
}

// NewAuthority makes a CA that can vouch for servers, and for no further CA.
func NewAuthority() (Pair, error) {
	return sign(&x509.Certificate{
		// The name differs among clusters, so that the wrong one's CA is reported as unknown, and not as a bad signature.
		Subject: pkix.Name{CommonName: "Berth CA " + rand.Text()[:8]}, NotAfter: time.Now().Add(authorityLifetime),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil, nil)
}

// Request is what a certificate is to say.
type Request struct {
	Name  string
	Hosts []string
	// Client lets it open routes too.
	Client bool
	// Key is nil for a new one.
	Key crypto.Signer
}

// Issue makes a certificate that this authority vouches for.
func (p Pair) Issue(request Request) (Pair, error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: request.Name}, NotAfter: time.Now().Add(certificateLifetime),
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if p.Cert.NotAfter.Before(template.NotAfter) {
		template.NotAfter = p.Cert.NotAfter
	}
	if request.Client {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(request.Hosts))) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(template, request.Key, &p)
}

// sign makes a key if that is nil, and has the certificate sign itself if the issuer is.
func sign(template *x509.Certificate, key crypto.Signer, issuer *Pair) (_ Pair, err error) {
	if key == nil {
		if key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return Pair{}, fmt.Errorf("make a key: %w", err)
		}
	}
	if template.NotBefore = time.Now().Add(-clockSlack); issuer == nil {
		issuer = &Pair{template, key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Cert, key.Public(), issuer.Key)
	if err != nil {
		return Pair{}, fmt.Errorf("sign a certificate: %w", err)
	}
	cert, err := x509.ParseCertificate(der)
	return Pair{cert, key}, err
}

// Hosts lists the names and addresses that the certificate is for.
func (p Pair) Hosts() []string {
	hosts := slices.Clone(p.Cert.DNSNames)
	for _, ip := range p.Cert.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	return hosts
}

// PEM is the content of the pair's two files.
func (p Pair) PEM() (cert, key []byte, err error) {
	der, err := x509.MarshalPKCS8PrivateKey(p.Key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Cert.Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

// ReadPair reads one even if it has expired.
func ReadPair(certFile, keyFile string) (Pair, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return Pair{}, err
	}
	key, signs := pair.PrivateKey.(crypto.Signer)
	if !signs {
		return Pair{}, errors.New(keyFile + " is no key that can sign")
	}
	return Pair{pair.Leaf, key}, nil
}

// OpensRoutes reports whether it was issued with Request.Client.
func (p Pair) OpensRoutes() bool {
	return slices.Contains(p.Cert.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
}
