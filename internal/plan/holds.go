package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/fairshare"
	"github.com/berth-scheduler/berth/internal/fit"
	"github.com/berth-scheduler/berth/pkg/model"
)

// passes reports whether a job may take what is held for another.
func (p *Planner) passes(j, holder *cluster.Job) bool {
	switch {
	case holder == j || j.Copy != nil || p.Outranks(j, holder):
		return true
	case j.Unbudgeted() && !holder.Unbudgeted():
		// It yields at once.
		return true
	case holder.Hold.Start != cluster.Never && p.leavesBy(j, holder) <= holder.Hold.Start:
		return true
	case preemptible(j, holder) && !overdue(holder, p.now):
		// A team that is behind need not wait for the hold of one that is not.
		r := p.Ranking(j.Account.Budget.Policy)
		return r.Behind(j.Account.Budget) && !r.Behind(holder.Account.Budget) || defersTo(r, holder, j)
	}
	return false
}

// Outranks reports whether a job goes before another whatever either has waited: a service's copy before
// any other, any job before an unbudgeted one, and otherwise that of a queue with a higher priority.
func (p *Planner) Outranks(j, other *cluster.Job) bool {
	if (j.Copy == nil) != (other.Copy == nil) {
		return j.Copy != nil
	}
	if j.Unbudgeted() != other.Unbudgeted() {
		return other.Unbudgeted()
	}
	return j.Spec.Queue != other.Spec.Queue && p.state.Queues[j.Spec.Queue].Priority > p.state.Queues[other.Spec.Queue].Priority
}

// Patience is how long budgets that rank better may pass a budgeted job. It has an
// end because a team with little demand always ranks better, and would pass for ever.
func Patience(j *cluster.Job) model.Duration {
	const contracts, least = 3, model.Duration(time.Minute)
	return max(contracts**j.Account.Budget.Policy.Spec.MaxMinRuntime, least)
}

// overdue reports whether a budgeted job's hold has been passed for long enough, and now binds everyone.
func overdue(holder *cluster.Job, now cluster.Time) bool {
	return holder.Hold != nil && holder.Hold.Since.Add(Patience(holder)) <= now
}

// defersTo reports whether a hold gives way to a job of the same policy. A single-node
// job whose team has had its allocation is kept from starving, but gains nothing on teams that rank better.
func defersTo(r *fairshare.Ranking, holder, j *cluster.Job) bool {
	leaf := holder.Account.Budget
	return r.Ratio(leaf) >= 1 && r.Compare(j.Account.Budget, leaf) < 0 && !holder.Gang()
}

// preemptible reports whether the job's attempts could ever be displaced by the other job, past their contract.
func preemptible(j, by *cluster.Job) bool {
	return j.Copy == nil && j.Account != nil && by.Account != nil &&
		j.Account.Budget.Policy == by.Account.Budget.Policy && *j.Account.Budget.Policy.Spec.Preemption
}

// leavesBy is when a job that started now would be out of the holder's way, or Never.
func (p *Planner) leavesBy(j, holder *cluster.Job) cluster.Time {
	leaves := cluster.Never
	if j.Timeout > 0 {
		leaves = p.now.Add(j.Timeout + j.Grace)
	}
	if preemptible(j, holder) {
		leaves = min(leaves, p.now.Add(j.Contract+j.Grace))
	}
	return leaves
}

// leavesRoom reports whether a need uses only what the holder already has enough of.
func leavesRoom(n *cluster.Node, need, held cluster.Need) bool {
	left := &n.Available
	return (need.Cards == 0 || held.Cards == 0 || left.CardsWith(held.Share)-need.Cards >= held.Cards) &&
		(need.CPUs == 0 || held.CPUs == 0 || left.CPUs-need.CPUs >= held.CPUs) &&
		(need.Memory == 0 || held.Memory == 0 || left.Memory-need.Memory >= held.Memory)
}

// Outlook is the nodes that a blocked job could have soonest.
type Outlook struct {
	cluster.Hold
	// Sure means that everything in the way will have yielded or ended by Start, at today's ratios.
	Sure bool
	// Last is the attempt that Start waits for, if there is one.
	Last *cluster.Attempt
}

// prospect is how soon one node could take a task.
type prospect struct {
	node *cluster.Node
	// stuck counts what must end by itself first: GPUs, and a thousandth for each task.
	stuck model.Milli
	ready cluster.Time
	last  *cluster.Attempt
	held  bool
}

// Outlook picks the nodes for a hold, for the first preference that has enough
// nodes which nobody else holds. It returns nil if none has. With asHolder it
// counts on the rights that a hold gives. A job that is short of a limit gets no nodes, which would only stand idle.
func (p *Planner) Outlook(j *cluster.Job, asHolder bool) *Outlook {
	if option, short := p.ShortOfLimits(j); short {
		outlook := p.outlookOf(j, option, nil)
		outlook.Start, outlook.Sure = cluster.Never, false
		return outlook
	}
	for _, option := range p.Order(j) {
		var best []prospect
		for _, zone := range p.prospectsByZone(j, option, asHolder) {
			if count := j.Shape.Options[option].Count; len(zone) == count && (best == nil || p.compareProspects(zone[count-1], best[count-1]) < 0) {
				best = zone
			}
		}
		if best != nil {
			return p.outlookOf(j, option, best)
		}
	}
	return nil
}

func (p *Planner) outlookOf(j *cluster.Job, option int, chosen []prospect) *Outlook {
	outlook := &Outlook{Hold: cluster.Hold{Option: option, Since: p.now}, Sure: true}
	if j.Hold != nil {
		outlook.Since = j.Hold.Since
	}
	slices.SortFunc(chosen, func(a, b prospect) int { return cmp.Compare(a.node.Ordinal, b.node.Ordinal) })
	for _, c := range chosen {
		outlook.Nodes = append(outlook.Nodes, c.node.Name)
		outlook.Sure = outlook.Sure && c.stuck == 0
		if c.ready > max(outlook.Start, p.now) {
			outlook.Start, outlook.Last = c.ready, c.last
		}
	}
	return outlook
}

// compareProspects keeps a node that is already held on a tie, so that a hold does not wander.
func (p *Planner) compareProspects(a, b prospect) int {
	order := cmp.Compare(a.stuck, b.stuck)
	if order == 0 && a.stuck == 0 {
		order = cmp.Compare(max(a.ready, p.now), max(b.ready, p.now))
	}
	switch {
	case order != 0:
		return order
	case a.held && !b.held:
		return -1
	case b.held && !a.held:
		return 1
	}
	return cmp.Or(cmp.Compare(a.ready, b.ready), cmp.Compare(a.node.Ordinal, b.node.Ordinal))
}

// prospectsByZone lists the best nodes of each zone, best first, and no more than the option needs.
func (p *Planner) prospectsByZone(j *cluster.Job, option int, asHolder bool) [][]prospect {
	r := p.rightsOf(j, option, anyAllowed, asHolder)
	var zones [][]prospect
	gate := p.Gate(j, option)
	for _, m := range p.withinLimits(j, option, p.affordable(j, option)) {
		zone := slices.IndexFunc(zones, func(z []prospect) bool { return len(z) > 0 && z[0].node.Group.Domain == m.Group.Domain })
		if zone < 0 {
			zone, zones = len(zones), append(zones, nil)
		}
		for _, n := range m.Group.Nodes {
			if n.Open() && gate.Bars(n) == fit.Fits && (n.HeldFor == nil || n.HeldFor == j || p.Outranks(j, n.HeldFor)) && p.besideCopies(n, m.Need) {
				candidate, kept := p.prospectOf(&r, n, m.Need), zones[zone]
				if len(kept) < r.nodes || p.compareProspects(candidate, kept[r.nodes-1]) < 0 {
					at, _ := slices.BinarySearchFunc(kept, candidate, p.compareProspects)
					zones[zone] = slices.Insert(kept[:min(len(kept), r.nodes-1)], at, candidate)
				}
			}
		}
	}
	return zones
}

// stays reports whether a task is a copy that no wait would see out of the way.
func stays(task *cluster.Task) bool {
	j := task.Attempt.Job
	return j.Copy != nil && !j.Leaving()
}

// besideCopies reports whether a node would meet a need if only its copies were left on it. No other is worth holding.
func (p *Planner) besideCopies(n *cluster.Node, need cluster.Need) bool {
	if len(p.state.Services) == 0 || !slices.ContainsFunc(n.Tasks, stays) {
		return true
	}
	p.room.Set(&n.Free)
	for _, task := range n.Tasks {
		if !stays(task) {
			p.room.Release(&task.Slot)
		}
	}
	return p.room.Meets(need)
}

// obstacle is a task on a node, and when it could be out of the way.
type obstacle struct {
	task *cluster.Task
	// sure is false for a task that has to end by itself. Its time is then its contract's end, or Never without a policy.
	sure bool
	at   cluster.Time
}

func (p *Planner) prospectOf(r *rights, n *cluster.Node, need cluster.Need) prospect {
	result := prospect{node: n, held: n.HeldFor == r.job}
	room := p.roomWithout(r.job, n, nil)
	p.obstacles = p.obstacles[:0]
	for _, task := range n.Tasks {
		if task.Attempt.Stop == nil && !stays(task) {
			p.obstacles = append(p.obstacles, p.obstacleOf(r, task))
		}
	}
	slices.SortStableFunc(p.obstacles, func(a, b obstacle) int {
		switch {
		case a.sure == b.sure:
			return cmp.Compare(a.at, b.at)
		case a.sure:
			return -1
		}
		return 1
	})
	for _, o := range p.obstacles {
		if room.Meets(need) {
			return result
		}
		if !helps(room, need, &o.task.Slot) {
			continue
		}
		room.Release(&o.task.Slot)
		if !o.sure {
			result.stuck += o.task.Need().GPUsOn(&n.Hardware) + 1
		}
		if o.at > result.ready {
			result.ready, result.last = o.at, o.task.Attempt
		}
	}
	if !room.Meets(need) {
		// What is left belongs to claims, whose jobs have not even started.
		result.stuck, result.ready, result.last = result.stuck+model.Milli(n.GPUs+1)*model.One, cluster.Never, nil
	}
	return result
}

// helps reports whether a slot has any of what the room is short of.
func helps(room *cluster.Room, need cluster.Need, slot *cluster.Slot) bool {
	return room.Tasks <= 0 || len(slot.GPUs) > 0 && room.CardsWith(need.Share) < need.Cards ||
		slot.CPUs > 0 && room.CPUs < need.CPUs || slot.Memory > 0 && room.Memory < need.Memory
}

func (p *Planner) obstacleOf(r *rights, task *cluster.Task) obstacle {
	a := task.Attempt
	started := cmp.Or(a.Started, p.now)
	switch rule := r.afterContract(a); {
	case rule == Unbudgeted:
		return obstacle{task, true, 0}
	case rule != "":
		return obstacle{task, true, started.Add(a.Job.Contract)}
	case a.Job.Timeout > 0:
		return obstacle{task, true, started.Add(a.Job.Timeout)}
	case preemptible(a.Job, r.job):
		return obstacle{task, false, started.Add(a.Job.Contract)}
	}
	return obstacle{task, false, cluster.Never}
}
