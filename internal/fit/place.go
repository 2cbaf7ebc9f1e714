package fit

import (
	"cmp"
	"iter"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
)

// sharedCandidates bounds how many partly used nodes of a group are compared for a share of a card.
const sharedCandidates = 256

type candidate struct {
	node *cluster.Node
	need cluster.Need
}

// Place lays count tasks out on devices that are available now, on different nodes of one zone
// and pool, in the first tier that has room, or returns nil. A single task goes where the census
// says that it costs least. A gang, or any job while the census is nil, gets the best fit.
func Place(census *cluster.Census, matches []Match, count int, gate Gate) []cluster.Slot {
	for len(matches) > 0 {
		end := 1
		for end < len(matches) && matches[end].Tier == matches[0].Tier {
			end++
		}
		var slots []cluster.Slot
		if f := forecastOf(census); count == 1 && f.matters(matches[:end]) {
			slots = f.cheapest(matches[:end], gate)
		} else {
			slots = bestFit(matches[:end], count, gate)
		}
		if slots != nil {
			return slots
		}
		matches = matches[end:]
	}
	return nil
}

// bestFit gives a gang one instance type if it can.
func bestFit(matches []Match, count int, gate Gate) []cluster.Slot {
	type domain struct {
		number       int
		instanceType string
	}
	var found map[domain][]candidate
	var mixed []candidate
	for c := range candidates(matches, count, gate) {
		if count == 1 {
			return slots(c)
		}
		if found == nil {
			found = map[domain][]candidate{}
		}
		uniform, zone := domain{c.node.Group.Domain, c.node.InstanceType}, domain{number: c.node.Group.Domain}
		found[uniform], found[zone] = append(found[uniform], c), append(found[zone], c)
		if len(found[uniform]) == count {
			return slots(found[uniform]...)
		}
		if len(found[zone]) == count && mixed == nil {
			mixed = found[zone]
		}
	}
	return slots(mixed...)
}

func slots(chosen ...candidate) []cluster.Slot {
	var list []cluster.Slot
	for _, c := range chosen {
		list = append(list, SlotIn(c.node, &c.node.Available, c.need))
	}
	return InRankOrder(list)
}

// InRankOrder sorts a gang's slots by node name, so that rank 0 is where users look for it.
func InRankOrder(slots []cluster.Slot) []cluster.Slot {
	slices.SortFunc(slots, func(a, b cluster.Slot) int { return cluster.CompareNames(a.Node, b.Node) })
	return slots
}

// candidates yields each node that fits once, best fit first: a share goes to
// the card that it fills most, and anything else to the node with the fewest
// idle cards. That keeps whole cards and whole nodes for those who need them.
func candidates(matches []Match, count int, gate Gate) iter.Seq[candidate] {
	return func(yield func(candidate) bool) {
		shared := onSharedCards(matches, max(count, sharedCandidates), gate)
		for _, c := range shared {
			if !yield(c) {
				return
			}
		}
		mostCards := 0
		for _, m := range matches {
			mostCards = max(mostCards, m.Group.GPUs)
		}
		for idle := range mostCards + 1 {
			for _, m := range matches {
				if idle < m.Need.Cards || idle > m.Group.GPUs || m.Group.CountWithIdleCards(idle) == 0 {
					continue
				}
				for n := range m.Group.WithIdleCards(idle) {
					c := candidate{n, m.Need}
					if judge(n, m.Need, gate) == Fits && !slices.Contains(shared, c) && !yield(c) {
						return
					}
				}
			}
		}
	}
}

// onSharedCards lists nodes where a share fits a card that is already in use, tightest first.
func onSharedCards(matches []Match, limit int, gate Gate) []candidate {
	type scored struct {
		candidate
		left float64
	}
	var found []scored
	for _, m := range matches {
		whole := cluster.WholeCard(&m.Group.Hardware)
		if m.Need.Cards == 0 || m.Need.Share == whole {
			continue
		}
		enough := len(found) + limit
		for n := range m.Group.Sharing() {
			tightest := whole
			for _, left := range n.Available.Cards {
				if left >= m.Need.Share {
					tightest = min(tightest, left)
				}
			}
			if tightest < whole && judge(n, m.Need, gate) == Fits {
				if found = append(found, scored{candidate{n, m.Need}, float64(tightest-m.Need.Share) / float64(whole)}); len(found) == enough {
					break
				}
			}
		}
	}
	slices.SortFunc(found, func(a, b scored) int {
		return cmp.Or(cmp.Compare(a.left, b.left), cmp.Compare(a.node.Ordinal, b.node.Ordinal))
	})
	list := make([]candidate, len(found))
	for i := range found {
		list[i] = found[i].candidate
	}
	return list
}

// SlotIn picks the cards for a need that the room meets: the fullest that will
// do, then those that nobody has to leave first, then the lowest indices.
func SlotIn(n *cluster.Node, room *cluster.Room, need cluster.Need) cluster.Slot {
	slot := cluster.Slot{Node: n.Name, CPUs: need.CPUs, Memory: need.Memory}
	if need.Cards == 0 {
		return slot
	}
	cards := make([]int, 0, len(room.Cards))
	for card, left := range room.Cards {
		if left >= need.Share {
			cards = append(cards, card)
		}
	}
	slices.SortFunc(cards, func(a, b int) int {
		return cmp.Or(cmp.Compare(room.Cards[a], room.Cards[b]), cmp.Compare(n.Free.Cards[b], n.Free.Cards[a]), cmp.Compare(a, b))
	})
	slot.GPUs, slot.Share = cards[:need.Cards], need.Share
	slices.Sort(slot.GPUs)
	return slot
}
