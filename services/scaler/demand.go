package scaler

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/fit"
	"github.com/berth-scheduler/berth/internal/plan"
)

// serveWaiting finds room for each waiting job, on the nodes that are coming or on new ones. Queues go by
// priority and budgets by rank. A cohort is left at its first job that gets none, so the work follows the pools' sizes.
func (d *decision) serveWaiting() {
	lines := slices.DeleteFunc(slices.Clone(d.state.Lines), func(l *cluster.Line) bool { return l.Unbudgeted })
	rank := func(l *cluster.Line) int {
		if l.Account == nil {
			return 0
		}
		return d.planner.Ranking(l.Account.Budget.Policy).Place(l.Account.Budget)
	}
	slices.SortStableFunc(lines, func(a, b *cluster.Line) int {
		return cmp.Or(cmp.Compare(d.state.Queues[b.Queue].Priority, d.state.Queues[a.Queue].Priority), cmp.Compare(rank(a), rank(b)))
	})
	for _, line := range lines {
		for _, cohort := range line.Cohorts {
			d.serveCohort(cohort)
		}
	}
}

func (d *decision) serveCohort(cohort *cluster.Cohort) {
	first := cohort.First
	var choices []*choice
	for _, option := range d.planner.Order(first) {
		for _, offer := range d.planner.Growth(first, option) {
			pool := d.pools[slices.IndexFunc(d.pools, func(p *plannedPool) bool { return p.Pool == offer.In })]
			choices = append(choices, &choice{Offer: offer, pool: pool, option: &first.Shape.Options[option]})
		}
	}
	for j := range cohort.All() {
		jobs := 1
		if j.IsFront() {
			jobs += j.Parent.Behind()
		}
		for range jobs {
			if !d.serve(j, choices) {
				return
			}
		}
	}
}

// choice is an offer for one of a job's options.
type choice struct {
	plan.Offer
	pool   *plannedPool
	option *cluster.Option
	// passed counts the pool's first nodes, which are known to have no room for it.
	passed int
}

// serve takes nodes that are coming anyway before it asks for any. Otherwise a job that had
// moved on to a later preference would ask for the first again whenever its backoff ended.
func (d *decision) serve(j *cluster.Job, choices []*choice) bool {
	var crowded *plannedPool
	var lacked int
	for _, mayLaunch := range []bool{false, true} {
		if mayLaunch {
			choices = slices.SortedStableFunc(slices.Values(choices), func(a, b *choice) int {
				return cmp.Compare(a.pool.failedSince(&a.Hardware, j.WaitingSince), b.pool.failedSince(&b.Hardware, j.WaitingSince))
			})
		}
		for _, c := range choices {
			draws := d.state.DrawsOn(nil, j, &c.Hardware, c.Need, c.option.Count)
			if !d.limitsAllow(j, draws) {
				continue
			}
			nodes := d.nodesFor(j, c)
			spare, heldBack := d.nodesToHoldBack(j, c, draws)
			if missing := max(c.option.Count-len(nodes), spare); missing > 0 {
				if !mayLaunch || !d.mayStart(c.pool, &c.Hardware) {
					continue
				}
				if !c.pool.Takes(c.pool.size, &c.Hardware, missing) {
					if crowded == nil && spare == 0 {
						crowded, lacked = c.pool, max(c.pool.size.Nodes+missing-c.pool.Spec.MaxNodes, 1)
						want(nodes)
					}
					continue
				}
				for range missing {
					nodes = append(nodes, d.launch(c.pool, c.Hardware))
				}
			}
			if d.give(c, nodes[:c.option.Count], draws); heldBack {
				want(c.pool.nodes)
			}
			return true
		}
	}
	if crowded != nil {
		crowded.crowded = max(crowded.crowded, lacked)
	}
	return false
}

// limitsAllow leaves the hold-back to nodesToHoldBack.
func (d *decision) limitsAllow(j *cluster.Job, draws cluster.Draws) bool {
	return !slices.ContainsFunc(draws, func(draw cluster.Draw) bool {
		return draw.Limit.Kind != cluster.PolicyHoldBack && d.planner.Spare(j, draw.Limit)-d.drawn[draw.Limit] < draw.Amount
	})
}

// nodesToHoldBack counts the nodes to ask for, beside those that are coming, until the part that the job's policy
// does not hold back has room for it. It is more than the pool may have if that is never, and false if there is room now.
func (d *decision) nodesToHoldBack(j *cluster.Job, c *choice, draws cluster.Draws) (nodes int, short bool) {
	if j.Account == nil || j.Account.Budget.Policy.Running.Max == cluster.Unlimited {
		return 0, false
	}
	policy := j.Account.Budget.Policy
	limit := policy.Running
	needed := limit.Max - d.planner.Spare(j, limit) + d.drawn[limit] + draws.Of(limit)
	if draws.Of(limit) == 0 || needed <= limit.Max {
		return 0, false
	}
	capacity := policy.Capacity.Rate
	for _, n := range c.pool.nodes {
		if n.node == nil {
			capacity += d.state.NodeRate(j.Shape.Meter, n.hardware)
		}
	}
	for ; policy.Usable(capacity) < needed && nodes <= c.pool.Spec.MaxNodes; nodes++ {
		capacity += d.state.NodeRate(j.Shape.Meter, &c.Hardware)
	}
	return nodes, true
}

// nodesFor lists the nodes of a choice's kind that have room for a task, and no more than the job needs.
func (d *decision) nodesFor(j *cluster.Job, c *choice) (nodes []*plannedNode) {
	for i := c.passed; i < len(c.pool.nodes) && len(nodes) < c.option.Count; i++ {
		n := c.pool.nodes[i]
		need, verdict := fit.Suits(c.option, d.state.Queues[j.Spec.Queue], n.hardware)
		if n.node != nil {
			need, verdict = fit.Serves(c.option, d.state.Queues[j.Spec.Queue], n.node.Group)
		}
		switch {
		case n.hardware.InstanceType != c.InstanceType || n.hardware.Zone != c.Zone || verdict != fit.Fits || !n.room.Meets(need):
			if i == c.passed {
				c.passed++
			}
		case n.node == nil || n.node.HeldFor == nil || n.node.HeldFor == j:
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (d *decision) give(c *choice, nodes []*plannedNode, draws cluster.Draws) {
	for _, n := range nodes {
		// Choosing cards reads only the node's name and what is free on it.
		n.room.Take(new(fit.SlotIn(&cluster.Node{Free: n.room}, &n.room, c.option.NeedOn(n.hardware))))
	}
	want(nodes)
	for _, draw := range draws {
		d.drawn[draw.Limit] += draw.Amount
	}
}

func want(nodes []*plannedNode) {
	for _, n := range nodes {
		n.wanted = true
	}
}
