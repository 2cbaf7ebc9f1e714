package bus

import (
	"context"
	"reflect"
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Proposals that leave no trace in the log are repeated, after a time that doubles from the first of these
// to the second. The matcher ignores one that comes before a backoff has ended by its own clock.
const (
	firstRepeat   = time.Second
	longestRepeat = time.Minute
)

// Decider returns what a state calls for, and when time alone may call for more. The state has been advanced to now.
type Decider func(state *cluster.State, now cluster.Time) ([]cluster.Proposal, cluster.Time)

// KeepProposing asks the decider at every change of the replica, at the time that it named, and when woken, until ctx ends.
func (p *Proposer) KeepProposing(ctx context.Context, replica *Replica, woken <-chan struct{}, decide Decider) error {
	var sent Repeater
	for ctx.Err() == nil {
		var proposals []cluster.Proposal
		var wake cluster.Time
		now := cluster.TimeOf(time.Now())
		changed := replica.Read(func(state *cluster.State) {
			state.Advance(now)
			proposals, wake = decide(state, now)
		})
		if sent.Due(proposals, now) {
			if err := Retry(ctx, p.conn.Log, "propose", func() error { return p.Propose(ctx, proposals...) }); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-woken:
		case <-alarm(min(wake, sent.Again)):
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

// Repeater keeps the same proposals from being sent at every change of the state.
type Repeater struct {
	last  []cluster.Proposal
	pause time.Duration
	// Again is when they are to be sent once more.
	Again cluster.Time
}

// Due reports whether these proposals are to be sent now.
func (r *Repeater) Due(proposals []cluster.Proposal, now cluster.Time) bool {
	switch {
	case len(proposals) == 0:
		*r = Repeater{Again: cluster.Never}
		return false
	case !reflect.DeepEqual(proposals, r.last):
		r.last, r.pause = proposals, firstRepeat
	case now < r.Again:
		return false
	default:
		r.pause = min(2*r.pause, longestRepeat)
	}
	r.Again = now.Add(model.Duration(r.pause))
	return true
}
