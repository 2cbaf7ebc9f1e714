// Package intake is the way into a cluster: the HTTP API, and CloudEvents on berth.submit.
//
// It decides whether a request is well formed and allowed, stores it for the matcher, and answers
// queries from its own copy of the state. It keeps nothing else, so any number may run.
package intake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/pkg/events"
)

const (
	defaultConfirmWait = 15 * time.Second
	// brokerWait bounds a step that needs only the broker.
	brokerWait = 10 * time.Second
	// shutdownGrace lets writes that are being stored get their answer.
	shutdownGrace = time.Second
)

// Config is what an intake needs.
type Config struct {
	// NATS and PublicNATS are the broker's internal and the public account.
	NATS, PublicNATS bus.Target
	// Listener takes HTTP connections. Run closes it.
	Listener net.Listener
	// Tokens maps the SHA-256 of each bearer token, in lower-case hex, to its user.
	Tokens map[string]string
	// ConfirmWait is how long a stored request waits for the matcher's answer. It is 15s by default.
	ConfirmWait time.Duration
	Log         zerolog.Logger
	// Ready, if set, is called once, when intake has caught up with the log and takes requests. It needs no matcher.
	Ready func()
}

type server struct {
	Config
	// ready is closed once the fields below are set, and the state has caught up.
	ready             chan struct{}
	internal, public  *bus.Conn
	proposer          *bus.Proposer
	archive, children jetstream.Stream
	state             *mirror
}

// Run serves until ctx ends, and then returns nil.
func Run(ctx context.Context, config Config) error {
	if config.Listener == nil {
		return errors.New("start intake: it has no listener")
	}
	config.ConfirmWait = cmp.Or(config.ConfirmWait, defaultConfirmWait)
	s := &server{Config: config, ready: make(chan struct{})}
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return s.serveHTTP(running) })
	group.Go(func() error { return s.serveBus(running, group) })
	err := group.Wait()
	for _, conn := range []*bus.Conn{s.internal, s.public} {
		if conn != nil {
			conn.Close()
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// serveHTTP starts before the broker is reached, so that health checks are answered meanwhile.
func (s *server) serveHTTP(ctx context.Context) error {
	web := &http.Server{
		Handler: s.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		// Streams and long polls end with ctx.
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    stdlog.New(s.Log, "", 0),
	}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(s.Listener) }()
	select {
	case err := <-failed:
		return errors.Join(fmt.Errorf("serve HTTP: %w", err), web.Close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if web.Shutdown(grace) != nil {
		_ = web.Close() // what is still open has stopped reading, or never sent a request
	}
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve HTTP: %w", err)
	}
	return nil
}

func (s *server) serveBus(ctx context.Context, group *errgroup.Group) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	group.Go(func() error { return s.state.follow(ctx) })
	group.Go(func() error { return s.state.serveSyncs(ctx) })
	if err := s.state.replica.CatchUp(ctx); err != nil {
		return err
	}
	submissions, err := s.internal.NATS.QueueSubscribeSync(events.SubmitSubject, "intake")
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", events.SubmitSubject, err)
	}
	if err := bus.Retry(ctx, s.Log, "subscribe to "+events.SubmitSubject, s.internal.NATS.Flush); err != nil {
		return err
	}
	close(s.ready)
	s.Log.Debug().Stringer("address", s.Listener.Addr()).Msg("taking requests")
	if s.Ready != nil {
		s.Ready()
	}
	return s.serveSubmissions(ctx, submissions)
}

func (s *server) connect(ctx context.Context) (err error) {
	if s.internal, err = bus.Connect(ctx, s.NATS, "intake", s.Log); err != nil {
		return err
	}
	if s.public, err = bus.Connect(ctx, s.PublicNATS, "intake", s.Log); err != nil {
		return err
	}
	if err := errors.Join(s.internal.EnsureStreams(ctx), s.public.EnsurePublicStreams(ctx)); err != nil {
		return err
	}
	s.proposer, s.state = s.internal.RequestProposer(), newMirror(s.internal.Replica())
	return bus.Retry(ctx, s.Log, "open the archive", func() (err error) {
		if s.archive, err = s.internal.JS.Stream(ctx, bus.ArchiveStream); err == nil {
			s.children, err = s.internal.JS.Stream(ctx, bus.ChildrenStream)
		}
		return err
	})
}
