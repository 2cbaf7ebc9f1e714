package fit

import (
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
)

const (
	// mostCached bounds a forecast's caches to some tens of MiB. It counts offers, and a room as roomSize of them.
	mostCached, roomSize = 1 << 20, 16
	// mostNeeds bounds the needs whose offers are kept for one group.
	mostNeeds = 128
)

// knownRoom is what has been worked out for every node of a group with this much available.
type knownRoom struct {
	room       cluster.Room
	idle, gpus int
	worth      float64
	offers     []offer // by the need's number
}

// quoter prices one need on the nodes of one group, once for each distinct room.
type quoter struct {
	*forecast
	Match
	worth *worth
	// number is the need's, or -1 if its offers are not kept.
	number int
}

func (f *forecast) quoter(m Match) quoter {
	if f.cached > mostCached {
		f.cached = 0
		clear(f.worths)
	}
	w := f.worthOn(m.Group)
	number, known := w.needs[m.Need]
	if !known {
		if number = -1; len(w.needs) < mostNeeds {
			number = len(w.needs)
			w.needs[m.Need] = number
		}
	}
	return quoter{f, m, w, number}
}

// quote is for a room that meets the need.
func (q *quoter) quote(room *cluster.Room) offer {
	r := q.lookUp(room)
	if q.number < 0 {
		return q.price(r)
	}
	if more := q.number + 1 - len(r.offers); more > 0 {
		r.offers, q.cached = append(r.offers, make([]offer, more)...), q.cached+more
	}
	if !r.offers[q.number].known {
		r.offers[q.number] = q.price(r)
	}
	return r.offers[q.number]
}

func (q *quoter) lookUp(room *cluster.Room) *knownRoom {
	const odd = 0x9e3779b97f4a7c15
	hash := (uint64(room.CPUs)*odd + uint64(room.Memory)) * odd
	for _, left := range room.Cards {
		hash = (hash + uint64(left)) * odd
	}
	r := q.worth.rooms[hash]
	if r == nil || r.room.CPUs != room.CPUs || r.room.Memory != room.Memory || !slices.Equal(r.room.Cards, room.Cards) {
		var parts [16]int
		s := spaceOf(room, q.worth.card, parts[:])
		r = &knownRoom{idle: s.idle, gpus: s.gpus(), worth: q.worth.of(&s)}
		r.room.Set(room)
		q.worth.rooms[hash], q.cached = r, q.cached+roomSize
	}
	return r
}
