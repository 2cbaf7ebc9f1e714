package scaler

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Proposals that leave no trace in the log are repeated, after a time that doubles from the first of these
// to the second. The matcher ignores one that comes before a backoff has ended by its own clock.
const (
	firstRepeat   = time.Second
	longestRepeat = time.Minute
)

// Config sets up a scaler. Every field but Log is required.
type Config struct {
	// NATS is the URL of the broker's internal account, with credentials.
	NATS string
	// Start and Stop are the provider's commands, each a program and its arguments. Stop must be idempotent.
	Start, Stop []string
	// Timeout bounds one run of a command, and JoinTimeout the time from asking for a node until it has joined.
	Timeout, JoinTimeout model.Duration
	Log                  zerolog.Logger
}

// Run follows the log as a standby, and acts whenever it has the lease. It returns nil
// when ctx ends, once it has killed the commands that were still running.
func Run(ctx context.Context, config Config) error {
	if len(config.Start) == 0 || len(config.Stop) == 0 || config.Timeout <= 0 || config.JoinTimeout <= 0 {
		return errors.New("scaler: it needs a start command, a stop command and both timeouts")
	}
	err := bus.Serve(ctx, config.NATS, "scaler", config.Log, func(conn *bus.Conn) error {
		s := &shell{config: config, replica: conn.Replica(), proposer: conn.ScalerProposer()}
		return conn.FollowAndLead(ctx, "scaler", s.replica, nil, s.lead)
	})
	if err != nil {
		return fmt.Errorf("scaler: %w", err)
	}
	return nil
}

type shell struct {
	config   Config
	replica  *bus.Replica
	proposer *bus.Proposer
}

func (s *shell) lead(ctx context.Context) error {
	if err := s.replica.CatchUp(ctx); err != nil {
		return err
	}
	core, calls := Core{JoinTimeout: s.config.JoinTimeout}, newCalls(s.config)
	defer calls.close()
	s.replica.Read(calls.inherit)
	s.config.Log.Info().Msg("leading")
	var sent repeater
	for ctx.Err() == nil {
		var proposals []cluster.Proposal
		var wake cluster.Time
		now := cluster.TimeOf(time.Now())
		changed := s.replica.Read(func(state *cluster.State) {
			state.Advance(now)
			reports, retry := calls.follow(ctx, state, now)
			decided, review := core.Decide(state, now)
			proposals, wake = slices.Concat(reports, decided), min(retry, review)
		})
		if sent.due(proposals, now) {
			if err := bus.Retry(ctx, s.config.Log, "propose", func() error { return s.proposer.Propose(ctx, proposals...) }); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-calls.ended:
		case <-alarm(min(wake, sent.again)):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func alarm(at cluster.Time) <-chan time.Time {
	if at == cluster.Never {
		return nil
	}
	return time.After(time.Until(at.UTC()))
}

// repeater keeps the same proposals from being sent at every change of the state.
type repeater struct {
	last  []cluster.Proposal
	pause time.Duration
	// again is when they are to be sent once more.
	again cluster.Time
}

func (r *repeater) due(proposals []cluster.Proposal, now cluster.Time) bool {
	switch {
	case len(proposals) == 0:
		*r = repeater{again: cluster.Never}
		return false
	case !reflect.DeepEqual(proposals, r.last):
		r.last, r.pause = proposals, firstRepeat
	case now < r.again:
		return false
	default:
		r.pause = min(2*r.pause, longestRepeat)
	}
	r.again = now.Add(model.Duration(r.pause))
	return true
}
