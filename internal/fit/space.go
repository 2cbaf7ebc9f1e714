package fit

import "github.com/berth-scheduler/berth/internal/cluster"

// wholeCard is a card in the thousandths that spaces, uses and costs count in.
const wholeCard = 1000

// thousandths rounds down, so that a share that fits a card still does when both are rounded.
func thousandths(share, card cluster.Share) int { return int(share / (card / wholeCard)) }

// space is a node's room in terms that do not depend on the size of its cards.
type space struct {
	idle int
	// parts are what is left of the cards that are partly used.
	parts        []int
	cpus, memory float64
}

// spaceOf reuses the storage of parts.
func spaceOf(room *cluster.Room, card cluster.Share, parts []int) space {
	s := space{parts: parts[:0], cpus: float64(room.CPUs), memory: float64(room.Memory)}
	for _, left := range room.Cards {
		if left == card {
			s.idle++
		} else if left > 0 {
			s.parts = append(s.parts, thousandths(left, card))
		}
	}
	return s
}

func (s *space) gpus() int {
	total := s.idle * wholeCard
	for _, left := range s.parts {
		total += left
	}
	return total
}

// use is what a task of one class takes on one kind of node.
type use struct {
	cards, share       int
	gpus, cpus, memory float64
	feed               feed
	// weight is what a thousandth of a GPU is worth for being open to the class.
	weight float64
}

// slotsIn counts the tasks that the cards could take.
func (u *use) slotsIn(s *space) int {
	if u.share == wholeCard {
		return s.idle / u.cards
	}
	slots := s.idle * (wholeCard / u.share)
	for _, left := range s.parts {
		if left >= u.share {
			slots += left / u.share
		}
	}
	return slots
}

// roomIn is the GPUs that tasks of this class alone could take, given their slots.
func (u *use) roomIn(s *space, slots int) float64 {
	if s.cpus < u.cpus || s.memory < u.memory {
		return 0
	}
	return u.feed.limit(float64(slots)*u.gpus, s)
}

func (u *use) roomInAll(spaces []space) (room float64) {
	for i := range spaces {
		room += u.roomIn(&spaces[i], u.slotsIn(&spaces[i]))
	}
	return room
}

// feed is the GPUs that a unit of CPU, or of memory, keeps busy. It is 0 for one that is not needed.
type feed struct{ perCPU, perMemory float64 }

func feedOf(gpus, cpus, memory float64) (f feed) {
	if cpus > 0 {
		f.perCPU = gpus / cpus
	}
	if memory > 0 {
		f.perMemory = gpus / memory
	}
	return f
}

// limit is as much of the GPUs as the space has CPUs and memory for.
func (f feed) limit(gpus float64, s *space) float64 {
	if most := s.cpus * f.perCPU; most < gpus && f.perCPU > 0 {
		gpus = most
	}
	if most := s.memory * f.perMemory; most < gpus && f.perMemory > 0 {
		gpus = most
	}
	return float64(gpus)
}
