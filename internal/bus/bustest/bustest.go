// Package bustest starts a real broker for a test.
package bustest

import (
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/bus"
)

// Broker is an embedded server with every stream created, and the outside users alice and bob.
type Broker struct {
	*bus.Broker
	config bus.BrokerConfig
}

// Start starts a broker that stops with the test. Each change may alter its config first.
func Start(t testing.TB, changes ...func(*bus.BrokerConfig)) *Broker {
	t.Helper()
	b := &Broker{config: bus.BrokerConfig{
		StoreDir: t.TempDir(), Listen: "127.0.0.1:0", Passwords: bus.NewPasswords("alice", "bob"), Log: zerolog.Nop(),
	}}
	for _, change := range changes {
		change(&b.config)
	}
	b.start(t)
	t.Cleanup(func() { b.Stop() })
	require.NoError(t, b.Connect(t, b.ServiceURL()).EnsureStreams(t.Context()))
	require.NoError(t, b.Connect(t, b.PublicURL()).EnsurePublicStreams(t.Context()))
	return b
}

// Restart stops the broker, and starts it again on the same address and store.
func (b *Broker) Restart(t testing.TB) {
	t.Helper()
	b.Stop()
	b.start(t)
}

func (b *Broker) start(t testing.TB) {
	t.Helper()
	started, err := bus.StartBroker(b.config)
	require.NoError(t, err)
	b.Broker, b.config.Listen = started, started.Address()
}

// Connect opens a service's connection that closes with the test.
func (b *Broker) Connect(t testing.TB, url string) *bus.Conn {
	t.Helper()
	conn, err := bus.Connect(t.Context(), bus.Target{URL: url}, t.Name(), zerolog.Nop())
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}
