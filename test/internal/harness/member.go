package harness

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// Member is one part of a deployment, through any number of starts.
type Member struct {
	// Process is that of the latest start, and nil before the first.
	*Process
	Name string
	// Address is where a broker takes clients, an intake serves the API, or a placer the gateway.
	// RouteAddress is where a broker takes the other brokers.
	Address, RouteAddress string
	// DataDir is an agent's.
	DataDir string
	// Program is Binary by default. It, Args and Env count from the next start.
	Program   string
	Args, Env []string

	deployment     *Deployment
	config, health string
	edits          []func(string) string
}

// Start runs the member, on the same addresses and directories as before, and does not wait for it.
func (m *Member) Start() *Member {
	d := m.deployment
	d.t.Helper()
	require.False(d.t, m.Running(), "%s is running", m.Name)
	shared, err := os.ReadFile(filepath.Join(d.Dir, m.config))
	require.NoError(d.t, err)
	text := string(shared)
	for _, edit := range m.edits {
		text = edit(text)
	}
	own := filepath.Join(d.Dir, m.Name+".yaml")
	require.NoError(d.t, os.WriteFile(own, []byte(text), 0o600))
	m.Process = spawn(d.t, cmp.Or(m.Program, Binary), m.Env, slices.Concat(m.Args, []string{"--config", own, "--health-listen", m.health}))
	return m
}

// EditConfig changes the member's own copy of server.yaml or agent.yaml, from the next start.
func (m *Member) EditConfig(edit func(text string) string) { m.edits = append(m.edits, edit) }

// Via has a service or an agent reach the brokers at other loopback addresses, one for each, from the next start.
func (m *Member) Via(addresses ...string) {
	d := m.deployment
	d.t.Helper()
	require.Len(d.t, addresses, len(d.Brokers))
	var pairs []string
	for i, broker := range d.Brokers {
		pairs = append(pairs, broker.Address, addresses[i])
	}
	m.EditConfig(strings.NewReplacer(pairs...).Replace)
}

// OwnLink puts a link between a service or an agent and the brokers, from the next start.
func (m *Member) OwnLink() *Link {
	link, addresses := NewLink(m.deployment.t), []string{}
	for _, broker := range m.deployment.Brokers {
		addresses = append(addresses, link.To(broker.Address))
	}
	m.Via(addresses...)
	return link
}

// Running reports whether the member has a process, which may be frozen.
func (m *Member) Running() bool { return m.Process != nil && !m.Exited() }

// Freeze stops the process where it is, with its connections open.
func (m *Member) Freeze() { m.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (m *Member) Thaw() { m.Signal(syscall.SIGCONT) }

// Health is the answer of the member's /readyz, or the reason that there is none.
func (m *Member) Health() (ready bool, text string) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+m.health+"/readyz", nil)
	if err != nil {
		return false, err.Error()
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return err == nil && response.StatusCode == http.StatusOK, string(body)
}

// AwaitReady waits until the member is ready. It fails at once if the process exits.
func (m *Member) AwaitReady() {
	t := m.deployment.t
	t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(50 * time.Millisecond) {
		ready, text := m.Health()
		if ready {
			return
		}
		require.True(t, m.Running(), "%s has exited", m.Name)
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s is ready: %s", m.Name, text)
	}
}
