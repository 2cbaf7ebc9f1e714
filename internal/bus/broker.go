package bus

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/berth-scheduler/berth/internal/health"
)

// Broker is a running embedded NATS server. After a failed write it starts the server again, once the disk has room.
type Broker struct {
	// config has the address that was first bound, which a restart keeps.
	config   BrokerConfig
	failures chan writeFailure
	stop     context.CancelFunc
	stopped  chan struct{}
	// server is replaced only by the goroutine that runs watchDisk.
	server atomic.Pointer[server.Server]
}

// StartBroker returns once the server takes connections and has recovered its streams. It does not wait for the rest of a cluster.
func StartBroker(config BrokerConfig) (*Broker, error) {
	b := &Broker{config: config, stopped: make(chan struct{})}
	if err := b.startServer(); err != nil {
		return nil, err
	}
	b.config.Listen = b.server.Load().Addr().String()
	ctx, stop := context.WithCancel(context.Background())
	b.stop = stop
	go func() {
		defer close(b.stopped)
		b.watchDisk(ctx)
		b.stopServer()
	}()
	return b, nil
}

func (b *Broker) startServer() error {
	options, err := b.config.options()
	if err != nil {
		return err
	}
	s, err := server.NewServer(options)
	if err != nil {
		return fmt.Errorf("set up the broker: %w", err)
	}
	log := &brokerLog{log: b.config.Log, failures: make(chan writeFailure, pendingFailures)}
	s.SetLoggerV2(log, false, false, false)
	s.Start()
	for !s.ReadyForConnections(50 * time.Millisecond) {
		if err := log.failure(); err != nil {
			s.Shutdown()
			return fmt.Errorf("start the broker: %w", err)
		}
	}
	b.server.Store(s)
	b.failures = log.failures
	return nil
}

func (b *Broker) stopServer() {
	if b.config.Cluster != nil {
		// It hands over the streams that it leads, and then sends its clients to the other servers.
		b.server.Load().LameDuckShutdown()
	}
	b.server.Load().Shutdown()
	b.server.Load().WaitForShutdown()
}

// Condition is ready once the server has caught up with its cluster, so that a rolling restart may go on to the next.
func (b *Broker) Condition() health.Condition {
	if status := b.server.Load().Healthz(nil); status.Error != "" {
		return health.Unready("%s", status.Error)
	}
	return health.Ready("its streams are current")
}

// Address is the host:port that the broker listens on.
func (b *Broker) Address() string { return b.config.Listen }

// ServiceURL is for a service's connection to the internal account.
func (b *Broker) ServiceURL() string { return b.url(ServiceUser, b.config.Passwords.Service) }

// PublicURL is for a service's connection to the public account.
func (b *Broker) PublicURL() string { return b.url(PublicUser, b.config.Passwords.Public) }

// AgentURL is for a node agent.
func (b *Broker) AgentURL() string { return b.url(agentUser, b.config.Passwords.Agent) }

// Service is ServiceURL as a target.
func (b *Broker) Service() Target { return Target{URL: b.ServiceURL()} }

// Public is PublicURL as a target.
func (b *Broker) Public() Target { return Target{URL: b.PublicURL()} }

// Agent is AgentURL as a target.
func (b *Broker) Agent() Target { return Target{URL: b.AgentURL()} }

// UserURL is for an outside publisher or subscriber.
func (b *Broker) UserURL(user string) string { return b.url(user, b.config.Passwords.Users[user]) }

func (b *Broker) url(user, password string) string {
	return Address{Hosts: []string{b.Address()}, TLS: b.config.TLS != nil, User: user, Password: password}.URL()
}

// Stop returns once the server has closed its files.
func (b *Broker) Stop() {
	b.stop()
	<-b.stopped
}
