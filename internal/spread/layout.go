package spread

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/plan"
	"github.com/berth-scheduler/berth/pkg/model"
)

// zone is a service's copies in one zone, as the plan so far leaves them.
type zone struct {
	name string
	// open is set if the zone has nodes that suit the current revision.
	open bool
	// kept are of the current revision and may stay. The old ones are to be replaced.
	kept, old []*cluster.Job
	// planned counts the new copies that have room here, and queued those that are to wait for some.
	planned, queued int
	room            plan.ZoneRoom
}

// final is the zone's part of the distribution that is being made. Old copies have none in it.
func (z *zone) final() int { return len(z.kept) + z.planned }

func (z *zone) total() int { return z.final() + len(z.old) }

func (z *zone) hasRoom() bool { return z.open && z.planned < z.room.All }

func (z *zone) ready() int { return countReady(z.kept) + countReady(z.old) }

func countReady(copies []*cluster.Job) (ready int) {
	for _, j := range copies {
		if j.Copy.Ready() {
			ready++
		}
	}
	return ready
}

// layout is where a service's copies are.
type layout struct {
	// zones are in order of name.
	zones []*zone
	// waiting have no node yet.
	waiting []*cluster.Job
	// outdated is set if some old copy is of another revision, and leaving if some copy is draining or stopping.
	outdated, leaving bool
	// whyOld says why each old copy is to be replaced.
	whyOld map[*cluster.Job]string
	// evacuees are the old copies whose node has to be emptied.
	evacuees map[*cluster.Job]bool
}

func (d *decision) survey() {
	d.whyOld, d.evacuees = map[*cluster.Job]string{}, map[*cluster.Job]bool{}
	for _, name := range d.planner.CopyZones(d.draft) {
		d.zones = append(d.zones, &zone{name: name, open: true})
	}
	for _, j := range d.service.Copies {
		n := d.state.CopyHost(j)
		switch {
		case j.Leaving():
			d.leaving = true
			continue
		case n == nil:
			d.waiting = append(d.waiting, j)
			continue
		}
		at, found := slices.BinarySearchFunc(d.zones, n.Zone, func(z *zone, name string) int { return cmp.Compare(z.name, name) })
		if !found {
			d.zones = slices.Insert(d.zones, at, &zone{name: n.Zone})
		}
		why, from := d.planner.MustLeave(n)
		if why != "" {
			d.evacuees[j] = true
		}
		if d.wakeBy(from); j.Copy.Revision != d.service.Current() {
			why, d.outdated = d.replacedBy(), true
		}
		if z := d.zones[at]; why == "" {
			z.kept = append(z.kept, j)
		} else {
			z.old, d.whyOld[j] = append(z.old, j), why
		}
	}
}

// measure looks at every node, so it is left until a copy has to be placed.
func (d *decision) measure() {
	rooms := d.planner.CopyRoom(d.draft)
	for _, z := range d.zones {
		z.room = rooms[z.name]
	}
	// The end of a contract may make room.
	d.wakeBy(d.state.NextContractEnd())
}

func (l *layout) sum(of func(*zone) int) (sum int) {
	for _, z := range l.zones {
		sum += of(z)
	}
	return sum
}

// best is the first of the least zones that pass a test, or nil.
func (l *layout) best(passes func(*zone) bool, compare func(a, b *zone) int) (best *zone) {
	for _, z := range l.zones {
		if passes(z) && (best == nil || compare(z, best) < 0) {
			best = z
		}
	}
	return best
}

func anyZone(*zone) bool    { return true }
func isOpen(z *zone) bool   { return z.open }
func hasOld(z *zone) bool   { return len(z.old) > 0 }
func oldCopies(z *zone) int { return len(z.old) }

func emptier(a, b *zone) int { return cmp.Compare(a.final(), b.final()) }
func fuller(a, b *zone) int  { return emptier(b, a) }

// readiness counts the copies that stay and have yet to be ready, and those that no longer are. It also gives when the last of the others became so.
func (l *layout) readiness() (starting, ailing int, since cluster.Time) {
	for _, z := range l.zones {
		for _, j := range z.kept {
			switch c := j.Copy; {
			case c.Ready():
				since = max(since, c.ReadySince)
			case c.Served:
				ailing++
			default:
				starting++
			}
		}
	}
	return starting, ailing, since
}

// leastNeeded picks the copy of a zone to stop: one that is not ready; then one that must leave its
// node; then one from the node that has most, or for binpack fewest; then the youngest.
func (d *decision) leastNeeded(copies []*cluster.Job) *cluster.Job {
	onNode := map[*cluster.Node]int{}
	for _, j := range copies {
		if d.spec.Placement.Strategy == model.Binpack {
			onNode[d.state.CopyHost(j)]++
		} else {
			onNode[d.state.CopyHost(j)]--
		}
	}
	return slices.MinFunc(copies, func(a, b *cluster.Job) int {
		return cmp.Or(
			plan.First(!a.Copy.Ready(), !b.Copy.Ready()), plan.First(d.evacuees[a], d.evacuees[b]),
			cmp.Compare(onNode[d.state.CopyHost(a)], onNode[d.state.CopyHost(b)]), cmp.Compare(b.ID, a.ID),
		)
	})
}
