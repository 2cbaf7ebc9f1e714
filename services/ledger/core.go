// Package ledger debits budgets, decides who is preempted for whom, and writes
// the audit and selection streams, the archive of finished jobs and the snapshots.
package ledger

import (
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/plan"
)

// Core is the ledger's decisions, as a deterministic function of the state. It
// needs no clock: the matcher asks when time has changed anything. The zero value is ready.
//
// It remembers only what it has already proposed. A new Core proposes again
// whatever the log has no answer to, and the matcher ignores the repeats.
type Core struct {
	debited, answered uint64
}

// Decide returns the proposals that the state calls for. The caller must see that they reach the inbox.
func (c *Core) Decide(s *cluster.State) []cluster.Proposal {
	var proposals []cluster.Proposal
	var planner *plan.Planner
	for _, earmark := range s.Earmarks {
		if earmark.Serial > c.answered {
			if planner == nil {
				planner = plan.New(s, s.Now)
			}
			proposals, c.answered = append(proposals, nameVictims(planner, earmark)), earmark.Serial
		}
	}
	s.Undebited.Ascend(c.debited+1, func(serial uint64, usage cluster.Usage) bool {
		// Time is charged for being held, whether it was used or not.
		amount := cluster.Cost(usage.Rate, usage.To.Sub(usage.From))
		proposals, c.debited = append(proposals, &cluster.Debit{Usage: serial, Amount: amount}), serial
		return true
	})
	return proposals
}

// nameVictims declines when the job now needs no victim, or may have none.
func nameVictims(planner *plan.Planner, earmark *cluster.Earmark) *cluster.Preempt {
	answer := &cluster.Preempt{Earmark: earmark.Serial}
	if decided := planner.Decide(earmark.Job, true); decided != nil && !decided.Immediate {
		answer.Placement = &decided.Placement
		for _, victim := range decided.Victims {
			answer.Victims = append(answer.Victims, victim.Attempt.ID)
		}
	}
	return answer
}
