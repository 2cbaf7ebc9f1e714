package fit

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

const (
	// premium is what room for a class adds to a node's worth when the class could use all that is free.
	premium = 0.05
	// mostUses bounds the classes whose room is counted on one kind of node.
	mostUses = 64
)

// forecast is what follows from a census. Its caches hold only pure functions of
// the census, so no choice depends on what was asked before.
//
// Throughout, a product that is added to something is converted to float64 first.
// That forbids a fused multiply-add, which would round differently on other processors.
type forecast struct {
	// classes leaves out those that no hardware suits.
	classes []expected
	// shared is set if any class takes a part of a card.
	shared bool
	// turnover is the attempts that end for each that begins, up to 1.
	turnover float64

	worths map[*cluster.Group]*worth
	fills  []*fillTable
	cached int
	// scratch is the room that a placement would leave.
	scratch cluster.Room
}

// expected is a class, its part of all tasks, and the premium on room for it.
type expected struct {
	option        *cluster.Option
	queue         *model.Queue
	part, premium float64
	// pressure is its part of the demand for GPUs, over the part of all GPUs that it could use.
	pressure float64
}

// forecastOf returns nil for a nil census.
func forecastOf(census *cluster.Census) *forecast {
	if census == nil {
		return nil
	}
	f, known := census.Derived.(*forecast)
	if !known {
		f = newForecast(census)
		census.Derived = f
	}
	return f
}

func newForecast(census *cluster.Census) *forecast {
	f := &forecast{worths: map[*cluster.Group]*worth{}}
	f.turnover = min(float64(census.Turnover.Ended)/float64(max(census.Turnover.Begun, 1)), 1)
	stocks, free, capacity := stocksOf(census.Supply)
	var tasks, demand float64
	for i := range census.Classes {
		c := &census.Classes[i]
		e := expected{option: &c.Option, queue: census.Queues[c.Queue], part: float64(c.Weight)}
		var size, room, usable float64
		for at := range stocks {
			if u, suits := e.useOf(&stocks[at].kind); suits {
				size, f.shared = max(size, u.gpus), f.shared || u.share < wholeCard
				room, usable = room+u.roomInAll(stocks[at].spaces), usable+stocks[at].capacity
			}
		}
		if size == 0 {
			continue
		}
		// Without the square, large jobs are shut out long before the cluster is full.
		scarcity := free / (size + room)
		e.premium, e.pressure = premium*scarcity*scarcity, e.part*size*capacity/max(usable, 1)
		f.classes, tasks, demand = append(f.classes, e), tasks+e.part, demand+float64(e.part*size)
	}
	for i := range f.classes {
		f.classes[i].part /= tasks
		f.classes[i].pressure /= demand
	}
	return f
}

// stock is a group as the census found it. Its kind has no nodes, and its capacity is in GPUs.
type stock struct {
	kind     cluster.Group
	spaces   []space
	capacity float64
}

// stocksOf also adds up the free thousandths of GPUs, and the capacities.
func stocksOf(supplies []cluster.Supply) (stocks []stock, free, capacity float64) {
	stocks = make([]stock, len(supplies))
	for i := range supplies {
		s, supply := &stocks[i], &supplies[i]
		s.kind.Hardware, s.kind.Handicap = supply.Hardware, supply.Handicap
		s.spaces, s.capacity = make([]space, len(supply.Rooms)), float64(supply.Nodes*supply.Hardware.GPUs)
		for k := range s.spaces {
			s.spaces[k] = spaceOf(&supply.Rooms[k], cluster.WholeCard(&supply.Hardware), nil)
			free += float64(s.spaces[k].gpus())
		}
		capacity += s.capacity
	}
	return stocks, free, capacity
}

// useOf reports false unless the class could use GPUs of such a node.
func (e *expected) useOf(g *cluster.Group) (use, bool) {
	h := &g.Hardware
	need, verdict := Serves(e.option, e.queue, g)
	if verdict != Fits || need.Cards == 0 {
		return use{}, false
	}
	u := use{
		cards: need.Cards, share: max(thousandths(need.Share, cluster.WholeCard(h)), 1),
		gpus: float64(need.GPUsOn(h)), cpus: float64(need.CPUs), memory: float64(need.Memory), weight: e.part * e.premium,
	}
	u.feed = feedOf(u.gpus, u.cpus, u.memory)
	return u, true
}

// matters reports whether there is more to weigh than best fit does: shares of cards, or nodes that differ.
func (f *forecast) matters(matches []Match) bool {
	if f == nil || len(f.classes) == 0 {
		return false
	}
	first := matches[0].Group
	return f.shared || slices.ContainsFunc(matches, func(m Match) bool {
		g := m.Group
		return g.GPUs != first.GPUs || g.GPUModel != first.GPUModel || g.GPUMemory != first.GPUMemory ||
			g.CPUs != first.CPUs || g.Memory != first.Memory
	})
}

// worthOn works out, once, how to value the nodes of a group. Only the classes that could run there count.
func (f *forecast) worthOn(g *cluster.Group) *worth {
	if w := f.worths[g]; w != nil {
		return w
	}
	w := &worth{card: cluster.WholeCard(&g.Hardware), rooms: map[uint64]*knownRoom{}, needs: map[cluster.Need]int{}}
	var gpus, cpus, memory float64
	var shares shareMix
	for i := range f.classes {
		e := &f.classes[i]
		if u, suits := e.useOf(g); suits {
			w.uses = append(w.uses, u)
			gpus, cpus, memory = gpus+float64(e.part*u.gpus), cpus+float64(e.part*u.cpus), memory+float64(e.part*u.memory)
			if shares.add(u.share, e.part); u.cards > 1 {
				w.wide += e.pressure
			}
		}
	}
	w.feed, w.fill = feedOf(gpus, cpus, memory), f.fillFor(&shares)
	slices.SortStableFunc(w.uses, func(a, b use) int { return cmp.Compare(b.weight, a.weight) })
	w.uses = w.uses[:min(len(w.uses), mostUses)]
	slices.SortStableFunc(w.uses, func(a, b use) int { return cmp.Or(cmp.Compare(a.share, b.share), cmp.Compare(a.cards, b.cards)) })
	f.worths[g] = w
	return w
}

// fillFor shares one table among the groups that can take the same shares.
func (f *forecast) fillFor(shares *shareMix) *fillTable {
	for _, t := range f.fills {
		if t.shares == *shares {
			return t
		}
	}
	t := newFillTable(shares)
	f.fills = append(f.fills, t)
	return t
}
