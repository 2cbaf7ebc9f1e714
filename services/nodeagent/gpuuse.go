//go:build linux

package nodeagent

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/gpu"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/mps"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/runner"
)

const (
	// peakStepPercent, of a task's memory, is how far its peak must grow to be worth a write to the log.
	peakStepPercent = 2
	// loneProcessMargin is how far over its share a task with one process may be. MPS holds that
	// process to the share, but NVML may count more of its context than MPS does.
	loneProcessMargin = 512 * model.MiB
)

// meter is what a task has made of its cards.
type meter struct {
	peak *model.Size
	// memory is by card, from the last survey. A card that is missing gave no figure.
	memory map[int]model.Size
	// pids are its processes in the last survey.
	pids []int
	// quietSince has the cards that have done no work for it in every survey since then.
	quietSince map[int]cluster.Time
	// logged is what the log has, or will have once a report that is due has been sent.
	logged *cluster.Use
	due    bool
}

// newMeter goes on from what the log has.
func newMeter(task *nodelink.Task) meter {
	m := meter{logged: task.Use, quietSince: map[int]cluster.Time{}}
	if task.Use != nil {
		m.peak = task.Use.PeakMemory
		for _, card := range task.Use.Idle {
			m.quietSince[card.GPU] = card.Since
		}
	}
	return m
}

// sample is what one reading shows of one task. What is nil is unknown.
type sample struct {
	pids   []int
	memory *model.Size
	// atLeast adds up the processes that have a figure.
	atLeast model.Size
	quiet   bool
}

// ownership says whose the processes on the cards are.
type ownership struct {
	tasks map[int]runner.Key
	// unseen has the processes that are not in /proc, as when the agent has a PID namespace of its own. They could be any task's.
	unseen map[int]bool
	// servers are those of MPS.
	servers map[int]bool
}

// findOwners reads /proc, and so does not keep the node's lock.
func (h *gpuHost) findOwners(readings []gpu.Reading) ownership {
	var pids []int
	for _, reading := range readings {
		for _, process := range reading.Processes {
			pids = append(pids, process.PID)
		}
	}
	if len(pids) == 0 {
		return ownership{}
	}
	var statuses []runner.Status
	h.n.mu.Lock()
	for _, t := range h.n.tasks {
		statuses = append(statuses, t.Status)
	}
	h.n.mu.Unlock()
	owners := ownership{tasks: runner.Owners(statuses, pids), unseen: map[int]bool{}, servers: map[int]bool{}}
	for _, pid := range pids {
		if _, owned := owners.tasks[pid]; !owned {
			_, err := os.Stat("/proc/" + strconv.Itoa(pid))
			owners.unseen[pid], owners.servers[pid] = err != nil, mps.IsServer(pid)
		}
	}
	return owners
}

func (o ownership) sample(key runner.Key, shared bool, r *gpu.Reading) (s sample) {
	complete, unseen := r.Processes != nil, false
	for _, process := range r.Processes {
		if owner, owned := o.tasks[process.PID]; !owned || owner != key {
			unseen = unseen || o.unseen[process.PID]
			continue
		}
		if s.pids = append(s.pids, process.PID); process.Memory == nil {
			complete = false
		} else {
			s.atLeast += *process.Memory
		}
	}
	if complete && (len(s.pids) > 0 || !unseen) {
		s.memory = new(s.atLeast)
	}
	// MPS books all work to its server, so a shared card's utilisation is nobody's in particular.
	s.quiet = r.Utilization != nil && *r.Utilization == 0 || shared && s.memory != nil && len(s.pids) == 0
	return s
}

// exceeds is needed because MPS limits each process, and not their sum.
func (s sample) exceeds(budget model.Size) bool {
	if len(s.pids) == 1 {
		budget += loneProcessMargin
	}
	return s.atLeast > budget
}

// measure gives each running task its part of a survey, and stops a share that is over its budget.
func (h *gpuHost) measure(at time.Time, owners ownership) {
	now := cluster.TimeOf(at)
	for _, t := range h.n.tasks {
		c := t.gpus
		if c == nil || t.Started == 0 || t.Ended != 0 {
			continue
		}
		c.memory, c.pids = map[int]model.Size{}, nil
		for _, card := range c.cards {
			if card >= len(h.slots) {
				continue
			}
			s := owners.sample(t.Key, c.shared, &h.slots[card].Reading)
			c.record(card, s, now)
			if budget := c.share.Memory(); c.shared && s.exceeds(budget) {
				h.blame(t, model.ReasonGPUMemoryExceeded, fmt.Sprintf("its processes had %s of GPU %d together, and its share is %s", s.atLeast, card, budget))
			}
		}
		if use := c.use(c.cards, now, h.idleAfter); !t.dropped && worthLogging(use, c.logged, c.share.Memory()) {
			c.logged, c.due, h.usesDue = use, true, true
			wake(h.n.reportNow)
		}
	}
}

func (m *meter) record(card int, s sample, now cluster.Time) {
	m.pids = append(m.pids, s.pids...)
	if s.memory != nil {
		m.memory[card] = *s.memory
	}
	if (s.memory != nil || s.atLeast > 0) && (m.peak == nil || s.atLeast > *m.peak) {
		m.peak = new(s.atLeast)
	}
	if _, wasQuiet := m.quietSince[card]; !s.quiet {
		delete(m.quietSince, card)
	} else if !wasQuiet {
		m.quietSince[card] = now
	}
}

func (m *meter) use(cards []int, now cluster.Time, idleAfter model.Duration) *cluster.Use {
	use := &cluster.Use{PeakMemory: m.peak}
	for _, card := range cards {
		if since, quiet := m.quietSince[card]; quiet && idleAfter > 0 && now.Sub(since) >= idleAfter {
			use.Idle = append(use.Idle, cluster.IdleCard{GPU: card, Since: since})
		}
	}
	return use
}

func worthLogging(use, logged *cluster.Use, declared model.Size) bool {
	if logged == nil {
		logged = &cluster.Use{}
	}
	switch {
	case !slices.EqualFunc(use.Idle, logged.Idle, func(a, b cluster.IdleCard) bool { return a.GPU == b.GPU }):
		return true
	case use.PeakMemory == nil || logged.PeakMemory == nil:
		return use.PeakMemory != nil
	}
	// Until a task has touched its card its peak is 0, and a small one would never be seen to have started.
	growth := *use.PeakMemory - *logged.PeakMemory
	return growth > 0 && (growth*100 >= declared*peakStepPercent || *logged.PeakMemory == 0)
}

// takeUses returns the reports of use that are due.
func (h *gpuHost) takeUses() (proposals []cluster.Proposal) {
	if h == nil || !h.usesDue {
		return nil
	}
	h.usesDue = false
	for _, t := range h.n.tasks {
		if c := t.gpus; c != nil && c.due {
			if c.due = false; t.Ended == 0 && !t.dropped {
				proposals = append(proposals, &cluster.ReportUse{Node: t.Node, Task: t.Task, Use: *c.logged})
			}
		}
	}
	return proposals
}

// lingers reports whether the driver still lists a process of a task that has ended.
func (h *gpuHost) lingers(c *tenancy) bool {
	return slices.ContainsFunc(c.cards, func(card int) bool {
		return card < len(h.slots) && slices.ContainsFunc(h.slots[card].Reading.Processes, func(p gpu.Process) bool { return slices.Contains(c.pids, p.PID) })
	})
}
