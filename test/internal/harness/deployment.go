package harness

import (
	"crypto/tls"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/client"
)

// Plan is what a deployment consists of.
type Plan struct {
	// Brokers is the number of NATS servers, and Copies that of the processes of each service.
	Brokers, Copies int
	// Fleets has the content of a fleet file for each agent.
	Fleets []string
	// InitFlags are further flags of berth init.
	InitFlags []string
}

// Deployment is a cluster that berth init has set up on loopback, with a process for each of its parts.
// Of Cluster, whatever starts or ends berth dev does not apply.
type Deployment struct {
	*Cluster
	Brokers, Intakes, Matchers, Ledgers, Placers, Agents []*Member
}

// Deploy runs berth init, and starts nothing.
func Deploy(t testing.TB, plan Plan) *Deployment {
	t.Helper()
	dir := ScratchDir(t)
	d := &Deployment{Cluster: &Cluster{t: t, Dir: dir, ContextFile: filepath.Join(dir, "context.json")}}
	args := append([]string{"init", "--dir", dir, "--allow", "root,processes,host_mounts"}, plan.InitFlags...)
	for i := range plan.Brokers {
		broker := d.member("nats", i, "server.yaml", "serve", "nats", "--name", fmt.Sprint("nats-", i))
		broker.Address, broker.RouteAddress = FreeAddress(t), FreeAddress(t)
		_, routePort, _ := net.SplitHostPort(broker.RouteAddress)
		d.Brokers, args = append(d.Brokers, broker), append(args, "--nats", broker.Address, "--route-port", routePort)
	}
	for i := range plan.Copies {
		api, gateway := FreeAddress(t), FreeAddress(t)
		args = append(args, "--api", api, "--gateway", gateway)
		d.Intakes = append(d.Intakes, d.member("intake", i, "server.yaml", "serve", "intake", "--listen", api))
		d.Placers = append(d.Placers, d.member("placer", i, "server.yaml", "serve", "placer", "--gateway-listen", gateway))
		d.Matchers = append(d.Matchers, d.member("matcher", i, "server.yaml", "serve", "matcher"))
		d.Ledgers = append(d.Ledgers, d.member("ledger", i, "server.yaml", "serve", "ledger"))
		d.Intakes[i].Address, d.Placers[i].Address = api, gateway
	}
	for _, fleet := range plan.Fleets {
		d.AddAgent(fleet)
	}
	result := Run(t, nil, "", args...)
	require.Zero(t, result.Status, result.Stderr)
	var err error
	d.Context, err = client.ReadContext(d.ContextFile)
	require.NoError(t, err)
	d.Client = client.New(d.Context)
	d.natsOptions = []nats.Option{nats.Secure(d.TLS()), nats.MaxReconnects(-1)}
	return d
}

// AddAgent adds an agent for a fleet, and does not start it.
func (d *Deployment) AddAgent(fleet string) *Member {
	dir := ScratchDir(d.t)
	agent := d.member("agent", len(d.Agents), "agent.yaml", "agent", "--data-dir", dir, "--fleet", WriteFile(d.t, "fleet.yaml", fleet))
	agent.DataDir, d.Agents = dir, append(d.Agents, agent)
	return agent
}

func (d *Deployment) member(role string, index int, config string, args ...string) *Member {
	return &Member{Name: fmt.Sprint(role, "-", index), Args: args, deployment: d, config: config, health: FreeAddress(d.t)}
}

// Services lists every intake, matcher, ledger and placer.
func (d *Deployment) Services() []*Member {
	return slices.Concat(d.Intakes, d.Matchers, d.Ledgers, d.Placers)
}

// Members lists every part, with the brokers first.
func (d *Deployment) Members() []*Member { return slices.Concat(d.Brokers, d.Services(), d.Agents) }

// Up starts every part that is not running, and waits until all are ready.
func (d *Deployment) Up() *Deployment {
	d.t.Helper()
	for _, m := range d.Members() {
		if !m.Running() {
			m.Start()
		}
	}
	for _, m := range d.Members() {
		m.AwaitReady()
	}
	return d
}

// Leader waits until one of these members says that it leads. None of them may be frozen.
func (d *Deployment) Leader(among []*Member) *Member {
	d.t.Helper()
	at := -1
	Eventually(d.t, "one of them leads", func() bool {
		at = slices.IndexFunc(among, func(m *Member) bool {
			_, text := m.Health()
			return strings.Contains(text, ": leading")
		})
		return at >= 0
	})
	return among[at]
}

// TLS trusts the deployment's CA, and no other.
func (d *Deployment) TLS() *tls.Config {
	d.t.Helper()
	roots, err := client.ReadCA(d.Context.CA, "")
	require.NoError(d.t, err)
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
}
