package bus

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"
)

// The broker's own users. A Berth user's name starts with a letter or digit, so none can clash with these.
const (
	serviceUser = "_service"
	agentUser   = "_agent"
	publicUser  = "_public"
)

// Passwords are the broker's credentials.
type Passwords struct {
	// Service opens the internal account.
	Service string `json:"service"`
	// Agent lets a node report to the inbox and hear its orders.
	Agent string `json:"agent"`
	// Public lets the services write and read the public streams.
	Public string `json:"public"`
	// Users may submit jobs and read the public streams. The name is the Berth user.
	Users map[string]string `json:"users"`
}

// NewPasswords makes random credentials for the services and these users.
func NewPasswords(users ...string) Passwords {
	p := Passwords{Service: rand.Text(), Agent: rand.Text(), Public: rand.Text(), Users: map[string]string{}}
	for _, user := range users {
		p.Users[user] = rand.Text()
	}
	return p
}

// BrokerConfig sets up the embedded NATS server.
type BrokerConfig struct {
	StoreDir string
	// Listen is host:port. Port 0 takes any that is free.
	Listen    string
	Passwords Passwords
	// MaxStoreBytes bounds the streams on disk. At 0 only the disk does.
	MaxStoreBytes int64
	Log           zerolog.Logger
}

// Broker is a running embedded NATS server. After a failed write it starts the server again, once the disk has room.
type Broker struct {
	// config has the address that was first bound, which a restart keeps.
	config   BrokerConfig
	failures chan writeFailure
	stop     context.CancelFunc
	stopped  chan struct{}
	// server belongs to the goroutine that runs watchDisk.
	server *server.Server
}

//go:embed accounts.conf
var accountsTemplate string

// StartBroker returns once the server takes connections and has recovered its streams.
func StartBroker(config BrokerConfig) (*Broker, error) {
	b := &Broker{config: config, stopped: make(chan struct{})}
	if err := b.startServer(); err != nil {
		return nil, err
	}
	b.config.Listen = b.server.Addr().String()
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
	options, err := brokerOptions(b.config)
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
	b.server, b.failures = s, log.failures
	return nil
}

func (b *Broker) stopServer() {
	b.server.Shutdown()
	b.server.WaitForShutdown()
}

func brokerOptions(config BrokerConfig) (*server.Options, error) {
	host, portText, err := net.SplitHostPort(config.Listen)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return nil, fmt.Errorf("the broker's address %q is not host:port", config.Listen)
	}
	accounts, err := renderAccounts(config.Passwords)
	if err != nil {
		return nil, err
	}
	options := &server.Options{}
	if err := options.ProcessConfigString(accounts); err != nil {
		return nil, fmt.Errorf("set up the broker's accounts: %w", err)
	}
	options.Host, options.Port, options.NoSigs = host, int(port), true
	if port == 0 {
		options.Port = server.RANDOM_PORT
	}
	options.JetStream, options.StoreDir, options.SyncAlways = true, config.StoreDir, true
	// The server's own default is a part of what is free at start, which would stop a nearly full store from opening.
	const unbounded = 1 << 60
	if options.JetStreamMaxStore = config.MaxStoreBytes; config.MaxStoreBytes == 0 {
		options.JetStreamMaxStore = unbounded
	}
	options.JetStreamMaxMemory = 64 << 20
	// The selection event of a gang of thousands of nodes is larger than the default.
	options.MaxPayload = 8 << 20
	return options, nil
}

func renderAccounts(passwords Passwords) (string, error) {
	quote := func(text string) (string, error) {
		quoted, err := json.Marshal(text)
		return string(quoted), err
	}
	parsed, err := template.New("accounts").Funcs(template.FuncMap{"quote": quote}).Parse(accountsTemplate)
	if err != nil {
		return "", err
	}
	var text bytes.Buffer
	err = parsed.Execute(&text, map[string]any{
		"Passwords": passwords, "ServiceUser": serviceUser, "AgentUser": agentUser, "PublicUser": publicUser, "AgentReplies": agentReplies,
	})
	return text.String(), err
}

// Address is the host:port that the broker listens on.
func (b *Broker) Address() string { return b.config.Listen }

// ServiceURL is for a service's connection to the internal account.
func (b *Broker) ServiceURL() string { return b.url(serviceUser, b.config.Passwords.Service) }

// PublicURL is for a service's connection to the public account.
func (b *Broker) PublicURL() string { return b.url(publicUser, b.config.Passwords.Public) }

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
	return (&url.URL{Scheme: "nats", User: url.UserPassword(user, password), Host: b.Address()}).String()
}

// Stop returns once the server has closed its files.
func (b *Broker) Stop() {
	b.stop()
	<-b.stopped
}

// brokerLog sends the server's log to zerolog, and keeps a fatal error from ending the process.
type brokerLog struct {
	log      zerolog.Logger
	failures chan writeFailure

	mu    sync.Mutex
	fatal error
}

func (l *brokerLog) Tracef(format string, v ...any)  { l.log.Trace().Msgf(format, v...) }
func (l *brokerLog) Debugf(format string, v ...any)  { l.log.Debug().Msgf(format, v...) }
func (l *brokerLog) Noticef(format string, v ...any) { l.log.Debug().Msgf(format, v...) }

func (l *brokerLog) Errorf(format string, v ...any) {
	line := fmt.Sprintf(format, v...)
	l.log.Error().Msg(line)
	if failure, ok := parseWriteFailure(line); ok {
		select {
		case l.failures <- failure:
		default: // the server holds its locks, and must not wait
		}
	}
}

func (l *brokerLog) Warnf(format string, v ...any) {
	// The passwords are random and never written to the server's config, so this advice does not apply.
	if !strings.HasPrefix(format, "Plaintext passwords") {
		l.log.Warn().Msgf(format, v...)
	}
}

func (l *brokerLog) Fatalf(format string, v ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fatal = fmt.Errorf(format, v...)
	l.log.Error().Msgf(format, v...)
}

func (l *brokerLog) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fatal
}
