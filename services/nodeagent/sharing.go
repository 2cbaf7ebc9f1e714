//go:build linux

package nodeagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/gpu"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/mps"
)

const (
	// maxFailures within failureWindow pause sharing. It is less than the attempts that a job may lose, so that one whose tasks die of MPS waits and does not fail.
	maxFailures   = 3
	failureWindow = 30 * time.Minute
	// bypassSurveys is how many must show a process on the card that is no client, as the two lists are not read at one time.
	bypassSurveys = 3
	// voltaCapability is that of the first cards on which MPS keeps limits.
	voltaCapability = 7 * model.One
)

// sharing is the state of MPS on a node, under its lock.
type sharing struct {
	// cards is by UUID.
	cards map[string]*sharedCard
	// obstacle says why the machine cannot share at all.
	obstacle    string
	failures    []time.Time
	lastFailure string
	pausedUntil time.Time
}

// sharedCard is a card's daemon, whether or not it runs.
type sharedCard struct {
	uuid   string
	daemon *mps.Daemon
	// turn is held by whoever uses the daemon. Nobody waits for it under the node's lock.
	turn chan struct{}

	// The rest is under the node's lock.
	index int
	// running is set while there may be a daemon, and broken once it must be replaced.
	running, broken bool
	clients         int
}

// mpsClients is what is known of whether a task's processes go through MPS.
type mpsClients struct {
	seen map[int]bool
	// missedIn has the first survey that showed a process which was no client.
	missedIn map[int]uint64
}

func (c *sharedCard) acquire(ctx context.Context) bool {
	select {
	case c.turn <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (c *sharedCard) release() { <-c.turn }

// sharingObstacle says why these cards cannot be shared, if they cannot.
func sharingObstacle(settings *GPUSettings, slots []gpu.Slot) string {
	switch {
	case len(slots) == 0:
		return ""
	case settings.NoSharing:
		return "gpus.no_sharing is set in its agent's config"
	case slices.ContainsFunc(slots, func(slot gpu.Slot) bool { return slot.Virtual }):
		return "MPS does not work on virtual GPUs"
	case slices.ContainsFunc(slots, func(slot gpu.Slot) bool { return slot.Capability != 0 && slot.Capability < voltaCapability }):
		return "MPS keeps limits only from compute capability 7.0"
	case !slices.ContainsFunc(slots, func(slot gpu.Slot) bool { return slot.Memory > 0 }):
		return "the driver does not tell the size of the GPUs' memory"
	}
	if _, err := mps.FindProgram(); err != nil {
		return err.Error()
	}
	return ""
}

func (h *gpuHost) noSharing() string {
	switch {
	case h.obstacle != "" || len(h.slots) == 0:
		return h.obstacle
	case h.down != "":
		return "its GPUs cannot be read"
	case time.Now().Before(h.pausedUntil):
		return fmt.Sprintf("MPS keeps failing, and is tried again at %s; the last time %s", h.pausedUntil.UTC().Format(time.RFC3339), h.lastFailure)
	}
	return ""
}

func (s *GPUSettings) pipeRoot() string {
	if s.MPSDirectory != "" {
		return filepath.Clean(s.MPSDirectory)
	}
	return mps.DefaultRoot()
}

func (h *gpuHost) sharedCardAt(index int) *sharedCard {
	if index < 0 || index >= len(h.slots) {
		return nil
	}
	return h.cards[h.slots[index].UUID]
}

// sharedCardOf is nil for a task with whole cards.
func (h *gpuHost) sharedCardOf(c *tenancy) *sharedCard {
	if !c.shared {
		return nil
	}
	return h.sharedCardAt(c.cards[0])
}

// sharers lists the tasks that may have been clients of the card's present daemon.
func (h *gpuHost) sharers(card *sharedCard) (tasks []*task) {
	for t := range h.tenants(card.index) {
		if t.gpus.shared && t.gpus.onCards() {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// takesClient is false while the last daemon's tasks are leaving, or the server is full.
func (h *gpuHost) takesClient(card *sharedCard) bool {
	sharers := len(h.sharers(card))
	return sharers == 0 || !card.broken && max(sharers, card.clients) < mps.MaxClients
}

// superviseSharing acts on a survey, and has each daemon looked after.
func (h *gpuHost) superviseSharing(s *gpu.Survey, obstacle string) {
	if obstacle != h.obstacle && obstacle != "" {
		h.n.log.Warn().Str("why", obstacle).Msg("the GPUs cannot be shared")
	}
	h.obstacle = obstacle
	for index, slot := range h.slots {
		card := h.cards[slot.UUID]
		if card == nil {
			dataDir := h.n.agent.dataDir
			pipe := mps.PipeFor(h.settings.pipeRoot(), dataDir, slot.UUID)
			daemon := mps.NewDaemon(slot.UUID, pipe, filepath.Join(dataDir, "mps", filepath.Base(pipe)), time.Duration(h.settings.Timeout))
			card = &sharedCard{uuid: slot.UUID, daemon: daemon, turn: make(chan struct{}, 1), running: daemon.Recorded()}
			h.cards[slot.UUID] = card
			h.removePipe(card)
		}
		card.index = index
		if xid, found := s.FatalXid(slot.UUID, h.xids); found && card.running {
			// The driver does not name the culprit, but there may be only one task that it could be.
			if sharers := h.sharers(card); len(sharers) == 1 && len(s.Jobs[slot.UUID]) == 1 && !card.broken {
				sharers[0].gpus.culprit = true
			}
			// A program's mistake says nothing against MPS.
			h.failSharing(card, fmt.Sprintf("a task on it raised Xid %d, which hits every client of its MPS server", xid), false)
		}
		if card.running || len(h.sharers(card)) > 0 {
			h.spawn(func() { h.tend(card) })
		}
	}
}

// tend inspects a daemon that has tasks, and stops one that has none.
func (h *gpuHost) tend(card *sharedCard) {
	select {
	case card.turn <- struct{}{}:
		defer card.release()
	default:
		return
	}
	h.n.mu.Lock()
	unused := slices.Contains(h.unusedDaemons(), card)
	h.n.mu.Unlock()
	if unused {
		_ = h.stopDaemon(card)
	} else {
		h.inspect(h.ctx, card)
	}
}

// unusedDaemons has none until orders have said whose the tasks of an earlier agent are.
func (h *gpuHost) unusedDaemons() (cards []*sharedCard) {
	if h.n.standing == unheard || h.n.dropping > 0 {
		return nil
	}
	for index := range h.slots {
		card, awaited := h.sharedCardAt(index), false
		for t := range h.tenants(index) {
			awaited = awaited || t.gpus.shared && t.gpus.stage < cleared
		}
		if card.running && !awaited {
			cards = append(cards, card)
		}
	}
	return cards
}

// stopDaemon needs the card's turn, as do readyDaemon and inspect.
func (h *gpuHost) stopDaemon(card *sharedCard) error {
	err := card.daemon.Stop(h.ctx)
	h.n.mu.Lock()
	defer h.n.mu.Unlock()
	// A daemon that has failed is about to be replaced, in the same directory.
	if !card.broken {
		h.removePipe(card)
	}
	card.running, card.broken, card.clients = err != nil, err != nil, 0
	h.condemnIfStuck(card, err)
	return err
}

func (h *gpuHost) removePipe(card *sharedCard) {
	if err := card.daemon.RemovePipe(); err != nil {
		h.n.log.Warn().Err(err).Str("uuid", card.uuid).Msg("cannot remove the pipe directory of an MPS daemon")
	}
}

func (h *gpuHost) condemnIfStuck(card *sharedCard, err error) {
	if errors.Is(err, mps.ErrStuck) {
		if h.condemned == nil {
			h.condemned = map[string]string{}
		}
		h.condemned[card.uuid] = err.Error()
		wake(h.surveyNow)
	}
}

// readyDaemon probes the daemon, and replaces it if it has no tasks and is not sound. It is not ready while a broken one's tasks leave.
func (h *gpuHost) readyDaemon(card *sharedCard) (ready bool, err error) {
	h.n.mu.Lock()
	occupied, broken := len(h.sharers(card)) > 0, card.broken
	card.running = true
	h.n.mu.Unlock()
	if occupied {
		return h.inspect(h.ctx, card), nil
	}
	if !broken && card.daemon.Own() {
		if clients, err := card.daemon.Inspect(h.ctx); err == nil && len(clients) == 0 {
			return true, nil
		}
	}
	if err = card.daemon.Start(h.ctx); err == nil {
		_, err = card.daemon.Inspect(h.ctx)
	}
	h.n.mu.Lock()
	defer h.n.mu.Unlock()
	card.broken, card.clients = false, 0
	if h.condemnIfStuck(card, err); err != nil && h.ctx.Err() == nil {
		h.failSharing(card, err.Error(), true)
	}
	return err == nil, err
}

// inspect reports whether the daemon is sound. If it is not, the card's tasks are stopped.
func (h *gpuHost) inspect(ctx context.Context, card *sharedCard) bool {
	h.n.mu.Lock()
	skip := card.broken || len(h.sharers(card)) == 0
	h.n.mu.Unlock()
	if skip {
		return false
	}
	clients, err := card.daemon.Inspect(ctx)
	h.n.mu.Lock()
	defer h.n.mu.Unlock()
	switch {
	case ctx.Err() != nil:
	case err != nil:
		h.failSharing(card, err.Error(), true)
	default:
		card.clients = len(clients)
		for _, t := range h.sharers(card) {
			if t.Ended != 0 || t.stop != nil {
				continue
			}
			if pid, found := t.gpus.bypasser(t.gpus.pids, clients, h.surveys); found {
				t.gpus.culprit = true
				h.blame(t, model.ReasonSharingFailed, fmt.Sprintf("its process %d uses GPU %d without MPS, and so without limits; a task must keep its CUDA_MPS variables", pid, card.index))
			}
		}
	}
	return err == nil
}

// bypasser finds a process that stays on the card and has never been a client.
func (m *mpsClients) bypasser(onCard, clients []int, survey uint64) (pid int, found bool) {
	before := *m
	m.seen, m.missedIn = map[int]bool{}, map[int]uint64{}
	for _, client := range clients {
		m.seen[client] = true
	}
	for _, pid := range onCard {
		if m.seen[pid] = m.seen[pid] || before.seen[pid]; m.seen[pid] {
			continue
		}
		if m.missedIn[pid] = cmp.Or(before.missedIn[pid], survey); survey+1-m.missedIn[pid] >= bypassSurveys {
			return pid, true
		}
	}
	return 0, false
}

// failSharing gives up a card's daemon. Its tasks are queued again, and the next gets a new one.
func (h *gpuHost) failSharing(card *sharedCard, why string, againstMPS bool) {
	if card.broken {
		return
	}
	card.broken = true
	h.n.log.Error().Int("gpu", card.index).Str("why", why).Msg("sharing has failed on a GPU; its MPS server will be replaced")
	for _, t := range h.sharers(card) {
		h.blame(t, model.ReasonSharingFailed, fmt.Sprintf("sharing failed on GPU %d of %s: %s", card.index, h.n.spec.Name, why))
	}
	if now := time.Now(); againstMPS && card.index < len(h.slots) && h.slots[card.index].Fault == nil {
		h.failures = append(slices.DeleteFunc(h.failures, func(at time.Time) bool { return now.Sub(at) > failureWindow }), now)
		if len(h.failures) >= maxFailures && !now.Before(h.pausedUntil) {
			h.pausedUntil, h.lastFailure = now.Add(time.Duration(h.settings.SharingPause)), why
			h.n.log.Error().Time("until", h.pausedUntil).Msg("MPS keeps failing; the GPUs are not offered for sharing")
		}
	}
	h.settle()
}
