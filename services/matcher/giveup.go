package matcher

import (
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/explain"
	"github.com/berth-scheduler/berth/internal/plan"
	"github.com/berth-scheduler/berth/pkg/model"
)

// giveUp fails the waiting jobs whose every preference is ruled out, and those that have been stuck for their queue's limit.
// Since when a cohort has been stuck is not in the log, so after a takeover the limit runs afresh.
func (c *Core) giveUp() {
	var view *explain.View
	planner, stuck := plan.New(c.state, c.now), map[cluster.CohortKey]cluster.Time{}
	type verdict struct {
		job    *cluster.Job
		reason *model.Reason
	}
	var verdicts []verdict
	condemn := func(cohort *cluster.Cohort, stuckFor *model.Duration, due func(*cluster.Job) bool) {
		if view == nil {
			view = explain.With(c.state, c.now, planner)
		}
		var reason *model.Reason
		for j := range cohort.All() {
			if !due(j) {
				return
			}
			if reason == nil {
				reason = new(view.Abandonment(j, stuckFor))
			}
			verdicts = append(verdicts, verdict{j, reason})
		}
	}
	c.giveUpDue = cluster.Never
	for _, line := range c.state.Lines {
		if line.Copies {
			continue // the placer decides what becomes of them
		}
		limit := c.state.Queues[line.Queue].MaxStuck
		for _, cohort := range line.Cohorts {
			first := cohort.First
			if planner.Hopeless(first) {
				condemn(cohort, nil, func(*cluster.Job) bool { return true })
				continue
			}
			c.noteDeadlines(first)
			if limit == nil || !planner.Stuck(first) {
				continue
			}
			key := first.CohortKey()
			if stuck[key] = c.stuckSince[key]; stuck[key] == 0 {
				stuck[key] = c.now
			}
			condemn(cohort, limit, func(j *cluster.Job) bool {
				due := max(stuck[key], j.WaitingSince).Add(*limit)
				if due > c.now {
					c.giveUpDue = min(c.giveUpDue, due)
				}
				return due <= c.now
			})
		}
	}
	c.stuckSince = stuck
	for _, v := range verdicts {
		j := v.job
		if j.IsFront() {
			// The children behind it would only meet the same end, one by one.
			j = j.Parent
		}
		if !v.job.State.Finished() {
			c.end(cluster.ByMatcher, j, cluster.Ending{State: model.Failed, Reason: v.reason})
		}
	}
}

// noteDeadlines asks to be woken when the job's deadline next rules a preference out.
func (c *Core) noteDeadlines(j *cluster.Job) {
	for option := 0; j.Deadline != 0 && option < len(j.Shape.Options); option++ {
		if latest := plan.LatestStart(j, option); latest >= c.now {
			c.giveUpDue = min(c.giveUpDue, latest+1)
		}
	}
}

// dropInvalid releases the claims and holds that a change of resources, or the time, has made useless.
func (p *pass) dropInvalid() {
	for _, j := range slices.Clone(p.state.Claimants) {
		nodes := make([]string, len(j.Claim.Slots))
		for i := range nodes {
			nodes[i] = j.Claim.Slots[i].Node
		}
		// While an earmark is open, its victims still count in the limits.
		overdrawn := len(p.state.Earmarks) == 0 &&
			slices.ContainsFunc(j.Claim.Draws, func(d cluster.Draw) bool { return d.Limit.Settled > d.Limit.Capacity() })
		if overdrawn || !p.planner.Stands(j, j.Claim.Option, nodes) {
			p.emit(cluster.ByMatcher, &cluster.ClaimReleased{Job: j.ID, Why: "it may no longer have what it claimed"})
			p.planner.Refresh(j)
		}
	}
	for _, j := range slices.Clone(p.state.Holders) {
		if !p.planner.Stands(j, j.Hold.Option, j.Hold.Nodes) {
			p.emit(cluster.ByMatcher, &cluster.HoldReleased{Job: j.ID})
		}
	}
}
