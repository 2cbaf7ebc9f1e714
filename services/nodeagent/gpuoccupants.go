//go:build linux

package nodeagent

import (
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/gpu"
)

// occupants is who has lately been on a node's cards, under its lock.
type occupants struct {
	// visits has the number of surveys that had been taken in when each was last seen.
	visits map[visit]uint64
	// unowned has the processes of the last survey that were no task's.
	unowned map[int]bool
}

type visit struct {
	card int
	job  string
}

// jobOf is the same for all tasks that run one program: an array's children, or a service's copies.
func jobOf(task *nodelink.Task) string {
	if task.Copy != nil {
		return "service " + task.Copy.Service
	}
	return "job " + task.ID.Job.Parent().String()
}

func (h *gpuHost) noteVisit(c *tenancy) {
	if h.visits == nil {
		h.visits = map[visit]uint64{}
	}
	for _, card := range c.cards {
		h.visits[visit{card, c.job}] = h.surveys
	}
}

// nameOccupants adds to a survey the jobs that have had each card since the last one began, and any process that is no task's.
func (h *gpuHost) nameOccupants(s *gpu.Survey, owners ownership) {
	maps.DeleteFunc(h.visits, func(_ visit, seen uint64) bool { return seen+1 < h.surveys })
	// unknown is set while there are tasks of an earlier agent, and orders have yet to say which cards are theirs.
	unknown, starting := false, map[int]bool{}
	for _, t := range h.n.tasks {
		c := t.gpus
		if unknown = unknown || h.n.standing == unheard; c == nil || !c.onCards() {
			continue
		}
		h.noteVisit(c)
		for _, card := range c.cards {
			starting[card] = starting[card] || t.Started == 0
		}
	}
	s.Jobs, s.Foreign = map[string][]string{}, map[string]int{}
	for v := range h.visits {
		if v.card < len(h.slots) {
			uuid := h.slots[v.card].UUID
			s.Jobs[uuid] = append(s.Jobs[uuid], v.job)
			slices.Sort(s.Jobs[uuid])
		}
	}
	if h.settings.AllowForeignProcesses {
		return
	}
	before := h.unowned
	h.unowned = map[int]bool{}
	for _, r := range s.Readings {
		card := slices.IndexFunc(h.slots, func(slot gpu.Slot) bool { return slot.UUID == r.UUID })
		vacant := len(s.Jobs[r.UUID]) == 0 && !unknown
		for _, p := range r.Processes {
			if _, owned := owners.tasks[p.PID]; owned || owners.servers[p.PID] {
				continue
			}
			h.unowned[p.PID] = true
			// Where there are tasks it could be one's that is coming or going, or that the agent cannot see.
			foreign := vacant || before[p.PID] && !owners.unseen[p.PID] && !starting[card]
			if lowest, found := s.Foreign[r.UUID]; foreign && (!found || p.PID < lowest) {
				s.Foreign[r.UUID] = p.PID
			}
		}
	}
}
