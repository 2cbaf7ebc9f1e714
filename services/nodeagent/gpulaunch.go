//go:build linux

package nodeagent

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/gpu"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/mps"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/runner"
)

// uuidsVariable names a task's real cards, however CUDA_VISIBLE_DEVICES does.
const uuidsVariable = "BERTH_GPU_UUIDS"

// verdictPatience is how much longer than lost_after a launch waits for a card to answer or be given up.
const verdictPatience = 30 * time.Second

// launch is the start of one task on real cards, which has to wait for them to be made ready.
type launch struct {
	*gpuHost
	t     *task
	order nodelink.Task
	spec  runner.Spec
	// doubtSince is set while one of its cards gives no reading.
	doubtSince time.Time
}

// prepareLaunch starts the task in the background. Until then there is nothing to ask of the supervisor.
func (h *gpuHost) prepareLaunch(t *task, order *nodelink.Task) {
	l := &launch{gpuHost: h, t: t, order: *order, spec: h.n.taskSpec(order)}
	t.gpus, t.begin = newTenancy(order, placed), func() {}
	h.spawn(l.run)
	if h.resting {
		wake(h.surveyNow)
	}
}

func (l *launch) run() {
	for l.ctx.Err() == nil {
		l.n.mu.Lock()
		changed := l.changed
		ready := l.check()
		l.n.mu.Unlock()
		switch {
		case ready && l.order.Shared:
			l.startShared()
		case ready:
			l.startWhole()
		}
		l.n.mu.Lock()
		over := l.t.gpus.stage >= launched
		l.n.mu.Unlock()
		if over {
			return
		}
		select {
		case <-changed:
		case <-l.ctx.Done():
		}
	}
}

// check reports whether the task can start now. It refuses one that never will.
func (l *launch) check() bool {
	t, c := l.t, l.t.gpus
	trouble, inDoubt := l.cardTrouble(c)
	if !inDoubt {
		l.doubtSince = time.Time{}
	} else if l.doubtSince.IsZero() {
		l.doubtSince = time.Now()
	}
	switch {
	case t.dropped:
		l.refuse(cluster.Exit{Unstarted: true}, reasonDropped)
	case t.stop != nil:
		l.refuse(cluster.Exit{Unstarted: true}, cmp.Or(*t.stop, reasonStopped))
	case inDoubt && time.Since(l.doubtSince) < time.Duration(l.settings.LostAfter)+verdictPatience:
	case trouble != "":
		l.refuseFor(model.ReasonGPUFault, trouble)
	case c.shared && l.noSharing() != "":
		l.refuseFor(model.ReasonSharingFailed, fmt.Sprintf("%s cannot share its GPUs: %s", l.n.spec.Name, l.noSharing()))
	case c.stage == placed && l.overcommitted() >= 0:
		l.refuseFor(model.ReasonSharingFailed, fmt.Sprintf("GPU %d of %s has no room left for it", l.overcommitted(), l.n.spec.Name))
	default:
		c.stage = admitted
		return !c.shared || l.takesClient(l.sharedCardOf(c))
	}
	return false
}

// overcommitted returns a card that the task would overfill, or -1. The matcher gives no such order, but a mistake would go unseen.
func (l *launch) overcommitted() int {
	c := l.t.gpus
	for _, card := range c.cards {
		room := cluster.WholeCard(&l.n.spec.Hardware) - c.share
		for other := range l.tenants(card) {
			if held := other.gpus; other.Ended == 0 && (held.stage == admitted || held.stage == launched) {
				if room -= held.share; !c.shared || !held.shared {
					return card
				}
			}
		}
		if room < 0 || c.shared && c.share.Memory() == 0 {
			return card
		}
	}
	return -1
}

func (l *launch) refuseFor(cause model.ReasonCode, detail string) {
	l.n.log.Warn().Stringer("task", l.t.Task).Str("why", detail).Msg("refusing a task")
	l.refuse(cluster.Exit{Unstarted: true, Cause: cause, Detail: detail}, "the task was not started: "+detail)
}

func (l *launch) refuse(exit cluster.Exit, reason string) {
	l.begin(released, func() { l.n.agent.runner.Refuse(l.n.mark, l.t.Key, exit, reason) })
}

func (l *launch) start() {
	l.noteVisit(l.t.gpus)
	l.begin(launched, func() { l.n.agent.runner.Start(l.n.mark, l.t.Key, l.spec) })
}

func (l *launch) begin(next stage, ask func()) {
	l.t.gpus.stage, l.t.begin = next, ask
	ask()
}

// startWhole first clears the cards of their daemons, whose servers hold memory and would go on taking clients.
func (l *launch) startWhole() {
	l.n.mu.Lock()
	var shared []*sharedCard
	for _, index := range l.t.gpus.cards {
		if card := l.sharedCardAt(index); card != nil && card.running {
			shared = append(shared, card)
		}
	}
	l.n.mu.Unlock()
	var err error
	for _, card := range shared {
		if !card.acquire(l.ctx) {
			return
		}
		err = cmp.Or(err, l.stopDaemon(card))
		card.release()
	}
	if mps.Serves(l.foreignPipe) {
		// Someone else's daemon would make the task its client. This directory never has one.
		l.spec.Env[mps.PipeVariable] = filepath.Join(l.settings.pipeRoot(), "none")
	}
	l.n.mu.Lock()
	defer l.n.mu.Unlock()
	switch {
	case l.ctx.Err() != nil || !l.check():
	case err != nil:
		l.refuseFor(model.ReasonSharingFailed, fmt.Sprintf("a GPU of %s cannot be taken out of sharing: %v", l.n.spec.Name, err))
	default:
		nameCards(&l.spec, &l.order, l.slots, l.settings.VisibleDevices == devicesByIndex && len(l.leftOut) == 0)
		l.start()
	}
}

// startShared has the daemon to itself from the probe to the start: without a daemon the task would run with no limit, and no error.
func (l *launch) startShared() {
	l.n.mu.Lock()
	card := l.sharedCardOf(l.t.gpus)
	l.n.mu.Unlock()
	if card == nil || !card.acquire(l.ctx) {
		return
	}
	defer card.release()
	ready, err := l.readyDaemon(card)
	user, shutOut := taskUser(&l.order)
	shutOut = shutOut && ready && !card.daemon.Multiuser()

	l.n.mu.Lock()
	defer l.n.mu.Unlock()
	switch {
	case l.ctx.Err() != nil:
	case err != nil:
		l.refuseFor(model.ReasonSharingFailed, fmt.Sprintf("MPS cannot be set up on GPU %d of %s: %v", card.index, l.n.spec.Name, err))
	case !ready || !l.check() || card.broken:
	case shutOut:
		message := fmt.Sprintf("MPS on %s serves only uid %d, and the task's user is %s; other users need an agent that is root and a driver with a multiuser server",
			l.n.spec.Name, os.Geteuid(), user)
		l.refuse(cluster.Exit{Code: codeCannotRun, StartError: message}, message)
	default:
		nameCards(&l.spec, &l.order, l.slots, false)
		maps.Copy(l.spec.Env, mps.ClientEnvironment(card.daemon.Pipe(), l.order.Slot.Share.Memory(), l.order.GPUCompute))
		l.spec.MPSPipe, l.spec.Guard = card.daemon.Pipe(), card.daemon.Guard()
		l.start()
	}
}

// taskUser reports whether the task runs as another user than the agent. An image's own user is taken to be root.
func taskUser(task *nodelink.Task) (user string, differs bool) {
	if task.Container != nil {
		user, _, _ = strings.Cut(task.Container.User, ":")
	}
	switch {
	case user == "" && task.RunAs != nil:
		user = strconv.FormatInt(task.RunAs.UID, 10)
	case task.Image == "":
		return "", false
	case user == "" || user == "root":
		user = "0"
	}
	return user, user != strconv.Itoa(os.Geteuid())
}

// nameCards shows a task its cards and no others. Indices are used only where they are sure to be CUDA's.
func nameCards(spec *runner.Spec, task *nodelink.Task, slots []gpu.Slot, byIndex bool) {
	inContainer := task.Image != ""
	var indices []string
	for position, card := range task.Slot.GPUs {
		spec.GPUs = append(spec.GPUs, slots[card].UUID)
		if inContainer {
			// A container has only its own cards, numbered from 0.
			indices = append(indices, strconv.Itoa(position))
		} else {
			indices = append(indices, strconv.Itoa(slots[card].Index))
		}
	}
	uuids := strings.Join(spec.GPUs, ",")
	spec.Env[uuidsVariable], spec.Env["CUDA_VISIBLE_DEVICES"] = uuids, uuids
	// CUDA may not count a card that is lost or partitioned.
	mayShift := slices.ContainsFunc(slots, func(slot gpu.Slot) bool { return !slot.Reading.Answered() || slot.Reading.MIG })
	if byIndex && (inContainer || !mayShift) {
		spec.Env["CUDA_VISIBLE_DEVICES"], spec.Env["CUDA_DEVICE_ORDER"] = strings.Join(indices, ","), "PCI_BUS_ID"
	}
}
