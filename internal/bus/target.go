package bus

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Target says how to reach one account of the broker.
type Target struct {
	// URL names one server, or several with commas between them. The credentials that one carries count for all.
	URL string
	// Identity is the secret of an enrolled agent, whose URL needs no credentials.
	Identity string
	// Refused, if set, is called whenever the broker refuses the identity. It must not block.
	Refused func()
	// CA vouches for the servers. If it is nil, the system's authorities do.
	CA *x509.CertPool
	// Replicas is how many servers keep each stream and bucket. 0 means 1.
	Replicas int
}

// Address is a target's URL, taken apart.
type Address struct {
	// Hosts are each host:port.
	Hosts          []string
	TLS            bool
	User, Password string
}

// ParseURL refuses a server that credentials would travel to in the clear. Its errors do not quote them.
func ParseURL(list string) (Address, error) {
	var a Address
	for entry := range strings.SplitSeq(list, ",") {
		parsed, err := url.Parse(strings.TrimSpace(entry))
		if err != nil || parsed.Hostname() == "" || !slices.Contains([]string{"nats", "tls"}, parsed.Scheme) || strings.Trim(parsed.Path, "/") != "" {
			return a, errors.New("the NATS URL is not of the form tls://user:password@host:port")
		}
		secure := parsed.Scheme == "tls"
		if !secure && !model.IsLoopback(parsed.Hostname()) {
			return a, fmt.Errorf("%s is not a loopback address, so its URL must start with tls://", parsed.Host)
		}
		if len(a.Hosts) > 0 && secure != a.TLS {
			return a, errors.New("some of the NATS URLs start with tls://, and some do not")
		}
		a.Hosts, a.TLS = append(a.Hosts, parsed.Host), secure
		if parsed.User != nil {
			password, _ := parsed.User.Password()
			if a.User != "" && (a.User != parsed.User.Username() || a.Password != password) {
				return a, errors.New("the NATS URLs have different credentials")
			}
			a.User, a.Password = parsed.User.Username(), password
		}
	}
	return a, nil
}

// URL is the address as a target's URL.
func (a Address) URL() string {
	urls := make([]string, len(a.Hosts))
	for i, host := range a.Hosts {
		server := url.URL{Scheme: "nats", Host: host}
		if a.TLS {
			server.Scheme = "tls"
		}
		if i == 0 && a.User != "" {
			server.User = url.UserPassword(a.User, a.Password)
		}
		urls[i] = server.String()
	}
	return strings.Join(urls, ",")
}

func (t Target) address() (Address, error) {
	a, err := ParseURL(t.URL)
	if t.Identity != "" {
		a.User, a.Password = nodeUser, t.Identity
	}
	return a, err
}

func identityReplies(id string) string { return agentReplies + "." + id }

func (t Target) agentReplies() string {
	if t.Identity == "" {
		return agentReplies
	}
	return identityReplies(cluster.CredentialID(cluster.SecretHash(t.Identity)))
}
