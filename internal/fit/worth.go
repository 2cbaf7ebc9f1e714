package fit

import "github.com/berth-scheduler/berth/internal/cluster"

// worth values what is left on the nodes of one group.
type worth struct {
	card cluster.Share
	fill *fillTable
	feed feed
	// wide is the pressure here of the classes that need several cards on one node.
	wide float64
	// uses are in order of share, then of cards.
	uses []use

	// rooms is keyed by a hash, and needs numbers those whose offers the rooms keep.
	rooms map[uint64]*knownRoom
	needs map[cluster.Need]int
}

// of is the thousandths of GPUs that coming tasks are expected to use, plus a premium on room that is scarce.
func (w *worth) of(s *space) float64 {
	filled := float64(float64(s.idle) * w.fill.of(wholeCard))
	for _, left := range s.parts {
		filled += w.fill.of(left)
	}
	total := w.feed.limit(filled, s)
	var cards, share, slots int
	for i := range w.uses {
		u := &w.uses[i]
		if u.share != share || u.cards != cards {
			if cards, share, slots = u.cards, u.share, u.slotsIn(s); slots == 0 {
				break // the rest are larger
			}
		}
		total += float64(u.weight * u.roomIn(s, slots))
	}
	return total
}
