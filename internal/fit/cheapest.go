package fit

import (
	"iter"

	"github.com/berth-scheduler/berth/internal/cluster"
)

// Groups divide a budget of candidates by their size, and even a small one puts forward a few.
const candidateBudget, leastCandidates = 256, 16

// bid is a node and its offer.
type bid struct {
	candidate
	offer
	// wakes is set for an empty GPU node of a managed pool, which could otherwise be given back.
	wakes bool
}

func (b *bid) beats(other *bid) bool {
	switch {
	case other.node == nil:
		return true
	case b.wakes != other.wakes:
		return other.wakes
	case b.cost != other.cost:
		return b.cost < other.cost
	}
	return b.node.Ordinal < other.node.Ordinal
}

// slot leaves the choice among cards with the same amount left to SlotIn.
func (b *bid) slot() cluster.Slot {
	if b.card < 0 {
		return SlotIn(b.node, &b.node.Available, b.need)
	}
	level := b.need
	level.Share = b.node.Available.Cards[b.card]
	slot := SlotIn(b.node, &b.node.Available, level)
	slot.Share = b.need.Share
	return slot
}

// cheapest places one task where it costs coming tasks least, or returns nil if it fits nowhere.
func (f *forecast) cheapest(matches []Match, gate Gate) []cluster.Slot {
	nodes := 1
	for _, m := range matches {
		nodes += m.Group.OpenNodes()
	}
	var best bid
	var listed []*cluster.Node
	for _, m := range matches {
		listed = shortlist(listed[:0], m, max(leastCandidates, candidateBudget*m.Group.OpenNodes()/nodes), gate)
		if len(listed) == 0 {
			continue
		}
		q, managed := f.quoter(m), m.Group.GPUs > 0 && m.Group.In.Managed()
		for _, n := range listed {
			if b := (bid{candidate{n, m.Need}, q.quote(&n.Available), managed && len(n.Tasks) == 0}); b.beats(&best) {
				best = b
			}
		}
	}
	if best.node == nil {
		return nil
	}
	return []cluster.Slot{best.slot()}
}

// shortlist appends nodes of a group that fit, and at least one if there is any. A quota of
// them is spread over the numbers of idle cards, and a share gets as many again with a partly used card.
func shortlist(list []*cluster.Node, m Match, quota int, gate Gate) []*cluster.Node {
	take := func(nodes iter.Seq[*cluster.Node], most int) (taken int) {
		for n := range nodes {
			if n.Available.Meets(m.Need) && judge(n, m.Need, gate) == Fits {
				if list, taken = append(list, n), taken+1; taken >= most {
					break
				}
			}
		}
		return taken
	}
	g := m.Group
	if m.Need.Cards > 0 && m.Need.Share < cluster.WholeCard(&g.Hardware) {
		take(g.Sharing(), quota)
	}
	for idle := m.Need.Cards; idle <= g.GPUs; idle++ {
		quota -= take(g.WithIdleCards(idle), quota/(g.GPUs+1-idle))
	}
	return list
}
