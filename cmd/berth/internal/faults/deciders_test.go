package faults

import (
	"slices"

	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/services/ledger"
	"github.com/berth-scheduler/berth/services/placer"
)

// followAndLead stands in for bus.FollowAndLead. Each term starts on a replica that has caught up.
func (r *role) followAndLead(life *scope, replica *replica, lead func(*scope)) {
	replica.catchUp(life, func() {
		r.stand(&candidate{scope: life, lead: func(term *scope) { replica.catchUp(term, func() { lead(term) }) }})
	})
}

// loop runs a step whenever it is woken, and one at a time. A step that proposes lasts until that is stored.
type loop struct {
	*scope
	step func() []cluster.Proposal
	// stored, if set, is called when a step's proposals are.
	stored      func()
	busy, woken bool
}

func (l *loop) wake() {
	if l.woken = true; l.busy || l.over() {
		return
	}
	l.woken = false
	if proposals := l.step(); len(proposals) > 0 {
		l.busy = true
		l.propose(proposals, func() {
			if l.stored != nil {
				l.stored()
			}
			if l.busy = false; l.woken {
				l.wake()
			}
		})
	}
}

// keepProposing stands in for bus.Proposer.KeepProposing, and returns what wakes it.
func keepProposing(term *scope, replica *replica, decide bus.Decider) (wake func()) {
	var sent bus.Repeater
	l := &loop{scope: term}
	alarm := timer{scope: term, ring: l.wake}
	l.step = func() []cluster.Proposal {
		now := term.clock()
		replica.state.Advance(now)
		proposals, wake := decide(replica.state, now)
		if !sent.Due(proposals, now) {
			proposals = nil
		}
		alarm.setFor(min(wake, sent.Again))
		return proposals
	}
	replica.changed = l.wake
	l.wake()
	return l.wake
}

func (r *role) runPlacer(life *scope) {
	replica := life.follow()
	r.followAndLead(life, replica, func(term *scope) {
		keepProposing(term, replica, func(s *cluster.State, now cluster.Time) ([]cluster.Proposal, cluster.Time) {
			proposals, wake := placer.Core{}.Decide(s, now)
			var drained []cluster.JobID
			for _, j := range s.DrainingCopies {
				// The others have a request under way until their drain runs out.
				if j.ID.Number()%3 != 0 {
					drained = append(drained, j.ID)
				}
			}
			if len(drained) > 0 {
				proposals = append(proposals, &cluster.ReportDrained{Jobs: drained})
			}
			return proposals, wake
		})
	})
}

func (r *role) runLedger(life *scope) {
	replica := life.follow()
	replica.applied = func(*cluster.Commit) {
		if life.IntN(100) == 0 {
			life.note("%s takes a snapshot of round %d", life.name, replica.state.Round)
			life.broker.snapshots = append(life.broker.snapshots, life.encode(replica.state))
		}
	}
	r.followAndLead(life, replica, func(term *scope) {
		var core ledger.Core
		deciding := &loop{scope: term, step: func() []cluster.Proposal { return core.Decide(replica.state) }}
		var through uint64
		recording := &loop{scope: term, step: func() []cluster.Proposal {
			unrecorded := term.broker.entries[max(through, replica.state.Recorded):replica.state.Round]
			if through = replica.state.Round; !slices.ContainsFunc(unrecorded, worthRecording) {
				return nil
			}
			return []cluster.Proposal{&cluster.ReportRecorded{Round: through}}
		}}
		// Writing the public streams takes time.
		written := timer{scope: term, ring: recording.wake}
		replica.changed = func() {
			if deciding.wake(); written.due == 0 {
				written.setIn(term.between(5, 20*second))
			}
		}
		replica.changed()
	})
}

func worthRecording(e *entry) bool {
	return slices.ContainsFunc(e.commit.Records, func(record cluster.Record) bool {
		_, bookkeeping := record.Event.(*cluster.LedgerAdvanced)
		return !bookkeeping
	})
}
