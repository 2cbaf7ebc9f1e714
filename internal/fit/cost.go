package fit

import (
	"math"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
)

// What a placement costs besides the worth that it takes, in thousandths of a GPU. docs/packing.md has the reasons.
const (
	// perFreeGPU settles near ties for the fuller node.
	perFreeGPU = 0.5
	// perEmptyNode keeps nodes whole for jobs that the mix has yet to show.
	perEmptyNode = 10
	// The rest are scaled by turnover: a card or a node comes wholly free only if new tasks keep off it while the old ones leave.
	perIdleCard, perIdleCardWhenWide, perSplitCard = 20, 1000, 200
	// resolution is the steps in a thousandth. Costs that differ by less are equal.
	resolution = 1000
)

// offer is the cheapest way to take a need from a room.
type offer struct {
	cost float64
	// card is the one that a share would come from, or -1.
	card  int32
	known bool
}

// price tries each level of card that a share could be taken from. Among equals the fullest wins.
func (q *quoter) price(r *knownRoom) offer {
	after := &q.scratch
	after.Set(&r.room)
	after.CPUs, after.Memory = after.CPUs-q.Need.CPUs, after.Memory-q.Need.Memory
	if q.Need.Cards == 0 || q.Need.Share == q.worth.card {
		for range q.Need.Cards {
			after.Cards[slices.Index(after.Cards, q.worth.card)] = 0
		}
		return offer{cost: q.cost(r, after), card: -1, known: true}
	}
	var best offer
	for card, left := range r.room.Cards {
		if left < q.Need.Share || slices.Index(r.room.Cards, left) < card {
			continue
		}
		after.Cards[card] -= q.Need.Share
		if cost := q.cost(r, after); !best.known || cost < best.cost || cost == best.cost && left < r.room.Cards[best.card] {
			best = offer{cost: cost, card: int32(card), known: true}
		}
		after.Cards[card] = left
	}
	return best
}

func (q *quoter) cost(before *knownRoom, room *cluster.Room) float64 {
	var parts [16]int
	after := spaceOf(room, q.worth.card, parts[:])
	scatter := float64(float64(before.idle) * (perIdleCard + float64(perIdleCardWhenWide*q.worth.wide)))
	if after.idle < before.idle && q.Need.Share < q.worth.card {
		scatter += perSplitCard
	}
	cost := before.worth - q.worth.of(&after) + float64(perFreeGPU/wholeCard*float64(before.gpus)) + float64(q.turnover*scatter)
	if g := q.Group; g.GPUs > 0 && before.idle == g.GPUs && before.room.CPUs == g.CPUs {
		cost += perEmptyNode
	}
	return math.Round(cost * resolution)
}
