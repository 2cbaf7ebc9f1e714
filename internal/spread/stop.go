package spread

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
)

// mayLoseOne reports whether a zone can do without one of its ready copies. It keeps its
// last, unless it is being given up, or every copy that is wanted has a zone of its own elsewhere.
func (d *decision) mayLoseOne(z *zone) bool {
	return z.ready() > 1 || !z.open || d.sum(func(z *zone) int { return min(z.ready(), 1) }) > d.want
}

func (d *decision) stopOld(z *zone) {
	j := d.leastNeeded(z.old)
	d.stop(j, d.whyOld[j])
	z.old = slices.DeleteFunc(z.old, func(other *cluster.Job) bool { return other == j })
}

// retireOld stops the old copies that are not ready, and those that new ones have made up for.
func (d *decision) retireOld() {
	for _, z := range d.zones {
		for countReady(z.old) < len(z.old) {
			d.stopOld(z)
		}
	}
	for spare := d.sum((*zone).ready) - d.want; spare > 0; spare-- {
		// Of two zones with as many copies, the one that has fewer new ones needs the room more.
		z := d.best(func(z *zone) bool { return hasOld(z) && d.mayLoseOne(z) }, func(a, b *zone) int {
			return cmp.Or(first(!a.open, !b.open), cmp.Compare(b.total(), a.total()), emptier(a, b))
		})
		if z == nil {
			return
		}
		d.stopOld(z)
	}
}

// makeRoom stops old copies before their replacements have started, as far as max_unavailable lets the ready ones fall below a number.
func (d *decision) makeRoom(baseline int) bool {
	unavailable := d.spec.Update.MaxUnavailable
	for spare := d.sum((*zone).ready) - baseline + unavailable; spare > 0; spare-- {
		z := d.best(func(z *zone) bool { return hasOld(z) && (unavailable > 0 || d.mayLoseOne(z)) }, func(a, b *zone) int {
			return cmp.Or(first(d.mayLoseOne(a), d.mayLoseOne(b)), emptier(a, b), cmp.Compare(b.total(), a.total()))
		})
		if z == nil {
			break
		}
		d.stopOld(z)
	}
	return len(d.change.Stop) > 0
}

// retireSurplus stops copies beyond the number that is wanted, from the fullest zone. A
// ready one goes only if enough others are ready, so a move waits for the copy that it started.
func (d *decision) retireSurplus() {
	hasUnready := func(z *zone) bool { return countReady(z.kept) < len(z.kept) }
	hasOverdue := func(z *zone) bool { return slices.ContainsFunc(z.kept, d.overdue) }
	ready := d.sum((*zone).ready)
	for surplus := d.sum((*zone).final) - d.want; surplus > 0; surplus-- {
		// The last zone by name goes first, as it is the last to be given a copy.
		z := d.best(anyZone, func(a, b *zone) int {
			return cmp.Or(fuller(a, b), first(hasUnready(a), hasUnready(b)), cmp.Compare(b.name, a.name))
		})
		j, why := d.leastNeeded(z.kept), "the service has more copies than it needs in zone "+z.name
		if j.Copy.Ready() && ready <= d.want {
			if z = d.best(hasOverdue, fuller); z == nil {
				return
			}
			j, why = z.kept[slices.IndexFunc(z.kept, d.overdue)], "it was not ready in time, and the service has enough copies without it"
		}
		if d.stop(j, why); j.Copy.Ready() {
			ready--
		}
		z.kept = slices.DeleteFunc(z.kept, func(other *cluster.Job) bool { return other == j })
	}
}
