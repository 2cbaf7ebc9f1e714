package plan

import (
	"iter"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/fit"
	"github.com/berth-scheduler/berth/pkg/model"
)

// tally counts where the copies of one revision are, without those that are leaving.
type tally struct {
	// host is nil for a copy that waits.
	host   map[*cluster.Job]*cluster.Node
	onNode map[*cluster.Node]int
	// inZone counts those with a node, and waiting the others by the zone that they have to be in.
	inZone, waiting map[string]int
}

func (p *Planner) tallyOf(c *cluster.Copy) *tally {
	if t := p.tallies[c.Revision]; t != nil {
		return t
	}
	t := &tally{host: map[*cluster.Job]*cluster.Node{}, onNode: map[*cluster.Node]int{}, inZone: map[string]int{}, waiting: map[string]int{}}
	for _, j := range c.Service.Copies {
		if j.Copy.Revision == c.Revision && !j.Leaving() {
			t.move(j, p.state.CopyHost(j))
		}
	}
	if p.tallies == nil {
		p.tallies = map[*cluster.Revision]*tally{}
	}
	p.tallies[c.Revision] = t
	return t
}

func (t *tally) move(j *cluster.Job, to *cluster.Node) {
	count := func(n *cluster.Node, change int) {
		if n == nil {
			t.waiting[j.Copy.Zone] += change
		} else {
			t.onNode[n] += change
			t.inZone[n.Zone] += change
		}
	}
	if from, known := t.host[j]; known {
		count(from, -1)
	}
	t.host[j] = to
	count(to, 1)
}

// placeCopy picks a node on which a copy can start now: in the zone that has fewest, if it has
// the choice; then by the queue's order of pools; then by its service's strategy; then the fullest.
func (p *Planner) placeCopy(j *cluster.Job, matches []fit.Match, gate fit.Gate) []cluster.Slot {
	t := p.tallyOf(j.Copy)
	binpack, following := j.Copy.Service.Spec.Placement.Strategy == model.Binpack, max(t.waiting[j.Copy.Zone], 1)
	var best *cluster.Node
	var bestNeed cluster.Need
	var bestRank []int
	for _, m := range matches {
		consider := func(n *cluster.Node, idle int) (fits bool) {
			if !n.Available.Meets(m.Need) || !lets(gate, n, m.Need) {
				return false
			}
			rank := [...]int{t.inZone[n.Zone], m.Tier, t.onNode[n], 0, idle, n.Ordinal}
			if binpack {
				// Of the nodes that have as many, one with room for those that are to follow.
				p.room.Set(&n.Available)
				rank[2], rank[3] = -rank[2], -min(fill(&p.room, m.Need), following)
			}
			if best == nil || slices.Compare(rank[:], bestRank) < 0 {
				best, bestNeed, bestRank = n, m.Need, append(bestRank[:0], rank[:]...)
			}
			return true
		}
		besideOwn := false
		if binpack {
			// The ordinal in the rank makes the map's order immaterial.
			for n, copies := range t.onNode {
				besideOwn = n.Group == m.Group && copies > 0 && consider(n, 0) || besideOwn
			}
		}
		for n, idle := range fullestFirst(m) {
			if besideOwn || consider(n, idle) && !binpack && t.onNode[n] == 0 {
				break
			}
		}
	}
	if best == nil {
		return nil
	}
	return []cluster.Slot{fit.SlotIn(best, &best.Available, bestNeed)}
}

// fullestFirst yields a group's open nodes with their numbers of idle cards. One on which a share fits a card in use comes first too, with -1.
func fullestFirst(m fit.Match) iter.Seq2[*cluster.Node, int] {
	return func(yield func(*cluster.Node, int) bool) {
		whole := cluster.WholeCard(&m.Group.Hardware)
		if m.Need.Cards > 0 && m.Need.Share < whole {
			for n := range m.Group.Sharing() {
				if n.Available.CardsWith(m.Need.Share) > n.Available.CardsWith(whole) && !yield(n, -1) {
					return
				}
			}
		}
		for idle := m.Need.Cards; idle <= m.Group.GPUs; idle++ {
			for n := range m.Group.WithIdleCards(idle) {
				if !yield(n, idle) {
					return
				}
			}
		}
	}
}
