package spread

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/plan"
)

// mayLoseOne reports whether a zone can do without one of its ready copies. It keeps its last,
// unless that has to leave anyway, or every copy that is wanted has a zone of its own elsewhere.
func (d *decision) mayLoseOne(z *zone) bool {
	return z.ready() > 1 || !z.open || d.hasEvacuee(z) || d.zonesServed() > d.want
}

func (d *decision) hasEvacuee(z *zone) bool {
	return slices.ContainsFunc(z.old, func(j *cluster.Job) bool { return d.evacuees[j] })
}

func (d *decision) zonesServed() int { return d.sum(func(z *zone) int { return min(z.ready(), 1) }) }

func (d *decision) stopOld(z *zone, j *cluster.Job) {
	d.stop(j, d.whyOld[j])
	z.old = slices.DeleteFunc(z.old, func(other *cluster.Job) bool { return other == j })
}

// retireOld stops the old copies that are not ready, and those that new ones have made up for.
func (d *decision) retireOld() {
	for _, z := range d.zones {
		for countReady(z.old) < len(z.old) {
			d.stopOld(z, d.leastNeeded(z.old))
		}
	}
	baseline := d.want
	if _, ailing, _ := d.readiness(); !d.outdated {
		baseline -= ailing
	}
	d.stopOldAbove(baseline)
}

func (d *decision) stopOldAbove(ready int) {
	for d.sum((*zone).ready) > ready {
		// Of two zones with as many copies, the one that has fewer new ones needs the room more.
		z := d.best(func(z *zone) bool { return hasOld(z) && d.mayLoseOne(z) }, func(a, b *zone) int {
			return cmp.Or(plan.First(!a.open, !b.open), plan.First(d.hasEvacuee(a), d.hasEvacuee(b)), cmp.Compare(b.total(), a.total()), emptier(a, b))
		})
		if z == nil {
			return
		}
		d.stopOld(z, d.leastNeeded(z.old))
	}
}

// makeRoom stops old copies before their replacements have started, as far as max_unavailable lets the ready ones fall below a baseline.
func (d *decision) makeRoom(baseline int) bool {
	d.stopOldAbove(baseline)
	for {
		spare := min(d.sum((*zone).ready)-baseline, 0) + d.spec.Update.MaxUnavailable
		z := d.best(func(z *zone) bool { return d.inTheWay(z, spare) != nil }, func(a, b *zone) int {
			return cmp.Or(plan.First(d.mayLoseOne(a), d.mayLoseOne(b)), emptier(a, b), cmp.Compare(b.total(), a.total()))
		})
		if z == nil {
			return len(d.change.Stop) > 0
		}
		for _, j := range d.inTheWay(z, spare) {
			d.stopOld(z, j)
		}
	}
}

// inTheWay picks at most so many old copies of one node, in whose place a new one would fit, or one that has to leave anyway. It is nil if a zone has none.
func (d *decision) inTheWay(z *zone, most int) []*cluster.Job {
	onNode := map[*cluster.Node][]*cluster.Job{}
	for _, j := range z.old {
		n := d.state.CopyHost(j)
		if onNode[n] = append(onNode[n], j); len(onNode[n]) <= most && (d.evacuees[j] || d.planner.FitsInPlaceOf(d.draft, n, onNode[n])) {
			return onNode[n]
		}
	}
	return nil
}

// retireSurplus stops copies beyond the number that is wanted, from the fullest zone. A
// ready one goes only if enough others are ready, so a move waits for the copy that it started.
func (d *decision) retireSurplus() {
	hasUnready := func(z *zone) bool { return countReady(z.kept) < len(z.kept) }
	// One that has never been ready stays, or a move would start it again and again.
	lapsed := func(j *cluster.Job) bool { return j.Copy.Served && d.overdue(j) }
	hasLapsed := func(z *zone) bool { return slices.ContainsFunc(z.kept, lapsed) }
	ready := d.sum((*zone).ready)
	for surplus := d.sum((*zone).final) - d.want; surplus > 0; surplus-- {
		// The last zone by name goes first, as it is the last to be given a copy.
		z := d.best(anyZone, func(a, b *zone) int {
			return cmp.Or(fuller(a, b), plan.First(hasUnready(a), hasUnready(b)), cmp.Compare(b.name, a.name))
		})
		j, why := d.leastNeeded(z.kept), "the service has more copies than it needs in zone "+z.name
		if j.Copy.Ready() && ready <= d.want {
			if z = d.best(hasLapsed, fuller); z == nil {
				return
			}
			j, why = z.kept[slices.IndexFunc(z.kept, lapsed)], "it has not been ready for long, and the service has enough copies without it"
		}
		if d.stop(j, why); j.Copy.Ready() {
			ready--
		}
		z.kept = slices.DeleteFunc(z.kept, func(other *cluster.Job) bool { return other == j })
	}
}
