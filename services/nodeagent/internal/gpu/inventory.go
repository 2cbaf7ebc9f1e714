package gpu

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/berth-scheduler/berth/pkg/model"
)

// Inventory has a node's cards by their index in the cluster. A card that goes missing keeps its place,
// because a node whose hardware changes loses the tasks on all its other cards too.
type Inventory struct {
	Slots []Slot `json:"gpus"`
	// LeftOut explains each card of the last survey that is not in a slot.
	LeftOut []string `json:"-"`
}

// Slot is one card, with what has to be remembered of it.
type Slot struct {
	Card
	Health
	// Reading is from the last survey.
	Reading Reading `json:"-"`
}

// LoadInventory gives an empty inventory if there is no file.
func LoadInventory(path string) (inventory Inventory, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return inventory, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &inventory)
	}
	if err != nil {
		return Inventory{}, fmt.Errorf("read %s, the record of this machine's GPUs and their faults (delete it to start afresh): %w", path, err)
	}
	return inventory, nil
}

// Describe sets the hardware's GPU fields. The cards count as equal, so the smallest decides.
func (v *Inventory) Describe(h *model.Hardware, holdBack model.Size) {
	h.GPUs, h.GPUModel, h.GPUMemory, h.ComputeCapability = len(v.Slots), "", 0, 0
	var usable []model.Size
	for _, slot := range v.Slots {
		if slot.Name != "" {
			h.GPUModel, h.ComputeCapability = slot.Model(), slot.Capability
		}
		if slot.Memory > 0 {
			usable = append(usable, max(slot.Memory-slot.Reserved-holdBack, 0))
		}
	}
	if len(usable) > 0 {
		h.GPUMemory = slices.Min(usable)
	}
}

// place gives each slot its reading, and each new card a slot.
func (v *Inventory) place(s *Survey) {
	v.LeftOut = nil
	if s.Down != "" {
		for i := range v.Slots {
			v.Slots[i].Reading = Reading{Card: v.Slots[i].Card, Trouble: s.Down}
		}
		return
	}
	name := v.chooseName(s.Readings)
	if name != v.name() {
		v.Slots = nil
	}
	first := len(v.Slots) == 0
	placed := make([]bool, len(v.Slots))
	put := func(at int, r Reading) {
		if at < 0 {
			at, v.Slots, placed = len(v.Slots), append(v.Slots, Slot{}), append(placed, false)
		}
		v.Slots[at].take(r)
		placed[at] = true
	}
	// vacancy prefers the slot whose card was last seen at the same index.
	vacancy := func(r Reading) int {
		for i, slot := range v.Slots {
			if !placed[i] && slot.Index == r.Index {
				return i
			}
		}
		return slices.Index(placed, false)
	}
	var others []Reading
	for _, r := range s.Readings {
		switch at := slices.IndexFunc(v.Slots, func(slot Slot) bool { return slot.UUID == r.UUID }); {
		case r.Forbidden:
			v.LeftOut = append(v.LeftOut, fmt.Sprintf("GPU %d of the driver is left out: this process may not open it", r.Index))
		case r.UUID != "" && at >= 0:
			put(at, r)
		case r.Name != "" && r.Name != name:
			v.LeftOut = append(v.LeftOut, fmt.Sprintf("%s (%s) is left out: a node has one model of card, and this one's is %s", r.UUID, r.Name, name))
		default:
			others = append(others, r)
		}
	}
	for _, r := range others {
		if at := vacancy(r); at >= 0 || r.Name != "" || first && name != "" {
			put(at, r)
		} else {
			v.LeftOut = append(v.LeftOut, fmt.Sprintf("GPU %d of the driver is left out: %s", r.Index, cmp.Or(r.Lost, r.Trouble, "it has no name")))
		}
	}
	for i := range v.Slots {
		if !placed[i] {
			v.Slots[i].Reading = Reading{Card: v.Slots[i].Card, Lost: "the driver no longer finds the GPU"}
		}
	}
}

// take starts afresh if the reading is of another card, which has replaced the slot's.
func (s *Slot) take(r Reading) {
	if r.UUID != "" && r.UUID != s.UUID {
		*s = Slot{Card: r.Card}
	}
	if s.Index = r.Index; r.Answered() && r.Memory > 0 {
		s.Card = r.Card
	}
	s.Reading = r
}

func (v *Inventory) name() string {
	for _, slot := range v.Slots {
		if slot.Name != "" {
			return slot.Name
		}
	}
	return ""
}

// chooseName picks the node's one model: the one that it had while such a card may still be there, or else that with the most memory in all.
func (v *Inventory) chooseName(readings []Reading) string {
	had := v.name()
	memory, best := map[string]model.Size{}, ""
	for _, r := range readings {
		if had != "" && !r.Forbidden && (r.Name == had || r.Name == "") {
			return had
		}
		if r.Name != "" {
			if memory[r.Name] += r.Memory + 1; memory[r.Name] > memory[best] {
				best = r.Name
			}
		}
	}
	// If only a card that was left out remains, as one for a display, the node's own have gone missing.
	if had != "" && (best == "" || v.Slots[0].Memory > memory[best]) {
		return had
	}
	return best
}
