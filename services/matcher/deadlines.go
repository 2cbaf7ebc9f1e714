package matcher

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/explain"
	"github.com/berth-scheduler/berth/internal/fairshare"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Ratios drift without any event, so waiting budgeted jobs are tried again at intervals between these.
const (
	shortestReview = model.Duration(250 * time.Millisecond)
	longestReview  = model.Duration(time.Minute)
)

func (c *Core) enforceTimeouts() {
	for _, j := range c.state.TimedOut(c.now) {
		reason := because(model.ReasonTimeout, "it ran for its timeout of %s", j.Timeout)
		c.stop(cluster.ByMatcher, j.Live(), cluster.Stop{Outcome: model.OutcomeTimedOut, Reason: reason})
	}
}

func (c *Core) enforceCosts() {
	for _, j := range c.state.OverCost(c.now) {
		c.stop(cluster.ByMatcher, j.Live(), cluster.Stop{Outcome: model.OutcomeFailed, Reason: overCost(j)})
	}
}

func overCost(j *cluster.Job) model.Reason {
	return because(model.ReasonMaxCost, "it has reached its max_cost of %s", j.Spec.MaxCost)
}

// displacing reports whether others are being preempted for a job, or for one of an array's children.
func displacing(j *cluster.Job) bool {
	if j.Array != nil {
		return slices.ContainsFunc(j.Array.Live.Values(), displacing)
	}
	return j.Claim != nil && (j.Claim.Earmark != nil || len(j.Claim.Victims) > 0)
}

// expirePending fails the jobs that had not started by their max_pending. One that
// others are being preempted for has its devices, and is left to start.
func (c *Core) expirePending(tried bool) {
	overdue := slices.DeleteFunc(c.state.PendingOverdue(c.now), func(j *cluster.Job) bool {
		owedATry := !tried && (j.PendingDeadline() == c.now || *j.Spec.MaxPending == 0)
		return owedATry || displacing(j)
	})
	if len(overdue) == 0 {
		return
	}
	view := explain.At(c.state, c.now)
	reasons := make([]model.Reason, len(overdue))
	for i, j := range overdue {
		reasons[i] = view.Expiry(j)
	}
	for i, j := range overdue {
		c.end(cluster.ByMatcher, j, cluster.Ending{State: model.Failed, Reason: &reasons[i]})
	}
}

// enforceDrains stops each attempt on a draining node as soon as it may be preempted, or at the deadline.
func (c *Core) enforceDrains() {
	for _, n := range c.state.Draining {
		for _, task := range n.Tasks {
			a, due := task.Attempt, n.DrainDeadline
			switch j := a.Job; {
			case a.Stop != nil:
				continue
			case n.Interrupted:
				c.stop(cluster.ByMatcher, a, cluster.Stop{Outcome: model.OutcomePreempted, Reason: because(model.ReasonSpotInterrupted, "node %s has had a spot notice", n.Name)})
				continue
			case j.Unbudgeted():
				due = c.now
			case j.Account != nil && *j.Account.Budget.Policy.Spec.Preemption:
				due = min(due, a.ContractEnd())
			}
			if due > c.now {
				c.wakeBy(due)
				continue
			}
			c.stop(cluster.ByMatcher, a, cluster.Stop{Outcome: model.OutcomePreempted, Reason: because(model.ReasonDrained, "node %s is being drained", n.Name)})
		}
	}
}

func (c *Core) findCaps() {
	c.capped = nil
	for _, resource := range c.state.Resources(model.KindPolicy) {
		_, name := resource.Identity()
		for _, b := range c.state.Policies[name].Budgets {
			if b.Spec.MaxGPUHours != nil {
				c.capped = append(c.capped, b)
			}
		}
	}
}

// enforceCaps stops what runs past its contract in a budget that has reached its
// hard cap. It is the matcher's duty, so that a cap holds while no ledger is up.
func (c *Core) enforceCaps() {
	for _, b := range c.capped {
		if left, _ := fairshare.Headroom(b, c.now); left > 0 || b.Account.ExposedRate == 0 {
			continue
		}
		reason := because(model.ReasonBudget, "%s has reached its cap of %g %s", b.Account.Path, *b.Spec.MaxGPUHours, explain.Hours(b.Policy.Spec.Meter))
		for _, n := range c.state.SortedNodes() {
			for _, task := range n.Tasks {
				a := task.Attempt
				if payer := a.Job.Account; payer != nil && a.Rate > 0 && a.ContractEnd() <= c.now && slices.Contains(payer.Budget.Path, b) {
					c.stop(cluster.ByMatcher, a, cluster.Stop{Outcome: model.OutcomePreempted, Reason: reason})
				}
			}
		}
	}
}

// wakeForCaps names the earliest time at which a cap could be reached. Use
// that leaves the window meanwhile only puts it off.
func (c *Core) wakeForCaps() {
	for _, b := range c.capped {
		if rate := model.GPUTime(b.Account.ExposedRate); rate > 0 {
			left, _ := fairshare.Headroom(b, c.now)
			c.wakeBy(max(c.now+cluster.Time((left+rate-1)/rate), c.now.Add(shortestReview)))
		}
	}
}

func (c *Core) budgetedWaiting() bool {
	return slices.ContainsFunc(c.state.Lines, func(l *cluster.Line) bool { return l.Account != nil })
}

// nextReview is when drift alone may have changed a decision: a waiting job may
// now rank well enough to displace another, or be under its cap again.
func (c *Core) nextReview() cluster.Time {
	// A review comes once the fastest-moving ratio may have changed by a twentieth.
	const steps = 20
	next := cluster.Never
	for _, r := range c.refusals {
		if r.calmUntil > c.reviewed {
			next = min(next, r.calmUntil)
		}
	}
	if !c.budgetedWaiting() {
		return next
	}
	after := func(d model.Duration) { next = min(next, c.reviewed.Add(min(max(d, shortestReview), longestReview))) }
	for _, policy := range c.state.Policies {
		for _, leaf := range policy.Leaves {
			if account := leaf.Account; account.ExposedAttempts > 0 && *policy.Spec.Preemption {
				milliseconds := int64(account.Used(c.reviewed)) / max(int64(account.Held.Rate), 1) / steps
				if account.Held.Rate == 0 || milliseconds > cluster.Milliseconds(longestReview) {
					milliseconds = cluster.Milliseconds(longestReview)
				}
				after(cluster.Time(milliseconds).Sub(0))
			}
		}
	}
	for _, b := range c.capped {
		if b.Account.Used(c.now) > 0 {
			after(*b.Policy.Spec.Window / steps)
		}
	}
	return next
}
