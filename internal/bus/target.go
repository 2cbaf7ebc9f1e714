package bus

import (
	"crypto/x509"
)

// Target says how to reach one account of the broker.
type Target struct {
	// URL names one server, or several with commas between them. It carries the credentials.
	URL string
	// CA vouches for the servers. If it is nil, the system's authorities do.
	CA *x509.CertPool
	// Replicas is how many servers keep each stream and bucket. 0 means 1.
	Replicas int
}
