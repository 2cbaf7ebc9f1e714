package pki

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// expiryWarning is how long before its end a certificate is warned of.
const expiryWarning = 30 * 24 * time.Hour

// Load returns a config that presents a certificate, as a server or as a client. It reads the files at each
// handshake, so a renewal needs no restart. While they cannot be used, it goes on with the last that could.
func Load(certFile, keyFile string, log zerolog.Logger) (*tls.Config, error) {
	files := &keyPairFiles{cert: certFile, key: keyFile, log: log}
	if err := files.read(); err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:           tls.VersionTLS12,
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return files.current(), nil },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return files.current(), nil },
	}, nil
}

type keyPairFiles struct {
	cert, key string
	log       zerolog.Logger

	mu          sync.Mutex
	certPEM     []byte
	loaded      *tls.Certificate
	lastFailure string
}

func (f *keyPairFiles) current() *tls.Certificate {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.read(); err != nil && err.Error() != f.lastFailure {
		f.lastFailure = err.Error()
		f.log.Warn().Err(err).Msg("going on with the certificate that was read before")
	}
	return f.loaded
}

func (f *keyPairFiles) read() error {
	certPEM, err := os.ReadFile(f.cert)
	if err == nil && f.loaded != nil && bytes.Equal(certPEM, f.certPEM) {
		return nil
	}
	keyPEM, keyErr := os.ReadFile(f.key)
	if err := errors.Join(err, keyErr); err != nil {
		return fmt.Errorf("read the certificate and its key: %w", err)
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return fmt.Errorf("read %s and %s: %w", f.cert, f.key, err)
	}
	end := pair.Leaf.NotAfter
	if time.Now().After(end) {
		return fmt.Errorf("the certificate %s expired at %s: berth init certificate renews it", f.cert, end.Format(time.RFC3339))
	}
	if time.Until(end) < expiryWarning {
		f.log.Warn().Str("file", f.cert).Time("expires", end).Msg("the certificate expires soon")
	}
	f.certPEM, f.loaded = certPEM, &pair
	return nil
}
