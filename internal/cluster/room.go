package cluster

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/model"
)

// Share is a part of one card, in thousandths of a MiB of its memory. In this
// unit both a fraction of the card and an amount of its memory are exact.
type Share int64

const sharesPerMiB Share = 1000

// WholeCard is all of one card. One of unknown size can still be split by fractions.
func WholeCard(h *model.Hardware) Share { return Share(max(h.GPUMemory, 1)) * sharesPerMiB }

// Fraction gives the share in GPUs, rounded up to a thousandth.
func (s Share) Fraction(h *model.Hardware) model.Milli {
	thousandth := WholeCard(h) / Share(model.One)
	return model.Milli((s + thousandth - 1) / thousandth)
}

// Memory gives the share in whole MiB, rounded down.
func (s Share) Memory() model.Size { return model.Size(s / sharesPerMiB) }

// Slot is what one task is given on one node.
type Slot struct {
	Node string `json:"node"`
	GPUs []int  `json:"gpus,omitempty"`
	// Share is taken from each of the GPUs.
	Share  Share       `json:"share,omitempty"`
	CPUs   model.Milli `json:"cpus,omitempty"`
	Memory model.Size  `json:"memory,omitempty"`
}

// Need returns the slot's amounts.
func (s *Slot) Need() Need {
	return Need{Cards: len(s.GPUs), Share: s.Share, CPUs: s.CPUs, Memory: s.Memory}
}

// Room is what is left on a node, device by device.
type Room struct {
	Cards  []Share
	CPUs   model.Milli
	Memory model.Size
	// Tasks bounds how many run at once, however little each asks for.
	Tasks int
}

// EmptyRoom is all that such a node has.
func EmptyRoom(h *model.Hardware) Room {
	const leastTasks, tasksPerCPU = 1024, 16
	tasks := max(leastTasks, int(h.CPUs/model.One)*tasksPerCPU)
	return Room{Tasks: tasks, Cards: slices.Repeat([]Share{WholeCard(h)}, h.GPUs), CPUs: h.CPUs, Memory: h.Memory}
}

// Set copies other into r, and reuses r's storage.
func (r *Room) Set(other *Room) {
	r.Cards, r.CPUs, r.Memory = append(r.Cards[:0], other.Cards...), other.CPUs, other.Memory
	r.Tasks = other.Tasks
}

// Take subtracts the slot.
func (r *Room) Take(slot *Slot) { r.add(slot, -1) }

// Release adds the slot back.
func (r *Room) Release(slot *Slot) { r.add(slot, 1) }

func (r *Room) add(slot *Slot, sign int64) {
	for _, card := range slot.GPUs {
		r.Cards[card] += slot.Share * Share(sign)
	}
	r.CPUs += slot.CPUs * model.Milli(sign)
	r.Tasks += int(sign)
	r.Memory += slot.Memory * model.Size(sign)
}

// CardsWith counts the cards that have at least this share left.
func (r *Room) CardsWith(share Share) int {
	count := 0
	for _, left := range r.Cards {
		if left >= share {
			count++
		}
	}
	return count
}

// Meets reports whether some choice of cards gives the need.
func (r *Room) Meets(need Need) bool {
	return r.Tasks > 0 && r.CPUs >= need.CPUs && r.Memory >= need.Memory && (need.Cards == 0 || r.CardsWith(need.Share) >= need.Cards)
}

// Contains reports whether the slot's very devices are left.
func (r *Room) Contains(slot *Slot) bool {
	for _, card := range slot.GPUs {
		if card < 0 || card >= len(r.Cards) || r.Cards[card] < slot.Share {
			return false
		}
	}
	return r.Tasks > 0 && r.CPUs >= slot.CPUs && r.Memory >= slot.Memory
}

// GPUs adds up what is left of the cards, each rounded down to a thousandth.
func (r *Room) GPUs(h *model.Hardware) model.Milli {
	thousandth := WholeCard(h) / Share(model.One)
	var total model.Milli
	for _, left := range r.Cards {
		total += model.Milli(max(left, 0) / thousandth)
	}
	return total
}
