// Package config is the files that tell a service or an agent how to reach its cluster.
package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"regexp"
	"slices"

	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/intake"
	"github.com/berth-scheduler/berth/services/nodeagent"
)

// DefaultGatewayListen is where the gateway to services is, unless it is told otherwise.
const DefaultGatewayListen = "127.0.0.1:7471"

// Server is server.yaml.
type Server struct {
	// NATS and PublicNATS are the URLs, with credentials, of the broker's internal and public accounts.
	NATS       string `json:"nats"`
	PublicNATS string `json:"public_nats"`
	// Listen is intake's HTTP address.
	Listen string `json:"listen"`
	// GatewayListen is the placer's. It is DefaultGatewayListen if left out.
	GatewayListen string  `json:"gateway_listen,omitempty"`
	Tokens        []Token `json:"tokens"`
	// RateLimit is intake's.
	RateLimit intake.RateLimit `json:"rate_limit,omitzero"`
	// GatewayGrace is how long the gateway's requests may go on at a shutdown.
	GatewayGrace model.Duration `json:"gateway_grace,omitempty"`
	// Provider is needed only by the scaler.
	Provider *Provider `json:"provider,omitempty"`
}

// Token lets a user in to the HTTP API. Only its hash is kept.
type Token struct {
	User   string `json:"user"`
	SHA256 string `json:"sha256"`
	// Role is the user's until a User of that name is stored. It is submitter by default.
	Role model.Role `json:"role,omitempty"`
}

// TokenOf hashes a bearer token.
func TokenOf(user string, role model.Role, bearer string) Token {
	sum := sha256.Sum256([]byte(bearer))
	return Token{User: user, SHA256: hex.EncodeToString(sum[:]), Role: role}
}

var (
	userName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,127}$`)
	hexHash  = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// Validate returns every mistake in the file.
func (s *Server) Validate() model.Problems {
	var ps model.Problems
	requireURL(&ps, "nats", s.NATS)
	requireURL(&ps, "public_nats", s.PublicNATS)
	if err := CheckLoopback(s.Listen); err != nil {
		ps.Add("listen", "use an address such as 127.0.0.1:7470", "%s", err)
	}
	if err := CheckLoopback(s.GatewayListen); err != nil && s.GatewayListen != "" {
		ps.Add("gateway_listen", "use an address such as "+DefaultGatewayListen, "%s", err)
	}
	for i, token := range s.Tokens {
		if !userName.MatchString(token.User) {
			ps.Add(fmt.Sprintf("tokens[%d].user", i), "use letters, digits and . _ @ -", "%q is not a valid user name", token.User)
		}
		if token.Role != "" && !token.Role.Includes(model.Viewer) {
			ps.Add(fmt.Sprintf("tokens[%d].role", i), "use admin, submitter or viewer", "%q is not a role", token.Role)
		}
		if !hexHash.MatchString(token.SHA256) {
			ps.Add(fmt.Sprintf("tokens[%d].sha256", i), "make it with: printf %s TOKEN | sha256sum", "it is not 64 lower-case hex digits")
		} else if slices.ContainsFunc(s.Tokens[:i], func(other Token) bool { return other.SHA256 == token.SHA256 }) {
			ps.Add(fmt.Sprintf("tokens[%d].sha256", i), "give each entry a token of its own", "the token is listed twice")
		}
	}
	ps = append(ps, s.RateLimit.Validate().Under("rate_limit")...)
	if s.Provider != nil {
		ps = append(ps, s.Provider.validate().Under("provider")...)
	}
	return ps
}

// Agent is agent.yaml.
type Agent struct {
	// NATS is the broker's URL, with an agent's credentials.
	NATS  string                 `json:"nats"`
	Tasks nodeagent.TaskSettings `json:"tasks,omitzero"`
	GPUs  nodeagent.GPUSettings  `json:"gpus,omitzero"`
}

// Validate returns every mistake in the file.
func (a *Agent) Validate() model.Problems {
	var ps model.Problems
	requireURL(&ps, "nats", a.NATS)
	return slices.Concat(ps, a.Tasks.Validate().Under("tasks"), a.GPUs.Validate().Under("gpus"))
}

func requireURL(ps *model.Problems, field, url string) {
	if url == "" {
		ps.Add(field, "berth dev writes a complete file into its data directory", "the broker's URL is required")
	}
}

// CheckLoopback refuses an address that other machines could reach, since credentials would travel to it in the clear.
func CheckLoopback(address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("%q is not host:port", address)
	}
	if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("%q is not a loopback address, and Berth does not speak TLS", address)
	}
	return nil
}
