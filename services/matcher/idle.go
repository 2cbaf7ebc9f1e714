package matcher

import (
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// measured takes in what a task has made of its cards. The use may be nil.
func (c *Core) measured(task *cluster.Task, reported *cluster.Use) {
	if task == nil || reported == nil {
		return
	}
	use := cluster.Use{PeakMemory: reported.PeakMemory}
	var before cluster.Use
	if task.Use != nil {
		before = *task.Use
	}
	if before.PeakMemory != nil && (use.PeakMemory == nil || *use.PeakMemory < *before.PeakMemory) {
		use.PeakMemory = before.PeakMemory
	}
	for _, gpu := range task.GPUs {
		if at := slices.IndexFunc(reported.Idle, func(card cluster.IdleCard) bool { return card.GPU == gpu }); at >= 0 {
			use.Idle = append(use.Idle, cluster.IdleCard{GPU: gpu, Since: c.believed(task, reported.Idle[at].Since)})
		}
	}
	if use.Equal(task.Use) {
		return
	}
	sameCards := slices.EqualFunc(use.Idle, before.Idle, func(a, b cluster.IdleCard) bool { return a.GPU == b.GPU })
	c.emit(cluster.ByNode(task.Node), &cluster.TaskMeasured{Task: task.ID, Use: use, At: c.now, IdleChanged: !sameCards})
	c.watchIfIdle(task.Attempt)
}

func (c *Core) findIdle() {
	for _, n := range c.state.SortedNodes() {
		for _, task := range n.Tasks {
			c.watchIfIdle(task.Attempt)
		}
	}
}

func (c *Core) watchIfIdle(a *cluster.Attempt) {
	if a.IdleSince() != cluster.Never && !slices.Contains(c.idle, a) {
		c.idle = append(c.idle, a)
		slices.SortFunc(c.idle, func(a, b *cluster.Attempt) int { return a.ID.Compare(b.ID) })
	}
}

// reclaimIdle stops the attempts past their contract whose cards have all been idle for their policy's reclaim_idle.
// They count as timed out: queued again at no cost, an idle job would take its cards straight back.
func (c *Core) reclaimIdle() {
	c.idle = slices.DeleteFunc(c.idle, func(a *cluster.Attempt) bool { return a.Ended != 0 || a.Stop != nil || a.IdleSince() == cluster.Never })
	for _, a := range c.idle {
		var policy *cluster.Policy
		if a.Job.Account != nil {
			policy = a.Job.Account.Budget.Policy
		} else if queue := c.state.Queues[a.Job.Spec.Queue]; a.Job.Unbudgeted() && queue != nil {
			policy = c.state.Policies[queue.Policy]
		}
		if policy == nil || policy.Spec.ReclaimIdle == nil {
			continue
		}
		after := *policy.Spec.ReclaimIdle
		if due := max(a.IdleSince().Add(after), a.ContractEnd()); due > c.now {
			c.wakeBy(due)
			continue
		}
		reason := because(model.ReasonIdle, "its GPUs did no work for %s, and the policy %s reclaims them", after, policy.Spec.Name)
		c.stop(cluster.ByMatcher, a, cluster.Stop{Outcome: model.OutcomeTimedOut, Reason: reason})
	}
}
