//go:build linux

package nodeagent

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/gpu"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/runner"
)

// hostRig is testNode with real cards, whose readings the test sets. No supervisor hears its requests.
type hostRig struct {
	*gpuHost
	log strings.Builder
}

func newHostRig(t *testing.T) *hostRig {
	r := &hostRig{}
	dir := t.TempDir()
	n := newNode(&agent{dataDir: dir, log: zerolog.New(&r.log), runner: runner.NewClient(dir, zerolog.Nop()), baseEnv: map[string]string{}}, testNode)
	r.gpuHost = &gpuHost{n: n, ctx: t.Context(), changed: make(chan struct{}), sharing: sharing{cards: map[string]*sharedCard{}}}
	for index := range testNode.GPUs {
		card := gpu.Card{Index: testNode.GPUs - 1 - index, UUID: fmt.Sprint("GPU-", index)}
		r.slots = append(r.slots, gpu.Slot{Card: card, Reading: gpu.Reading{Card: card}})
	}
	r.superviseSharing(&gpu.Survey{}, "")
	return r
}

// order gives a task a part of each card: a share, unless the part is 1.
func (r *hostRig) order(part float64, cards ...int) *launch {
	order := nodelink.Task{ID: taskID(uint64(len(r.n.tasks) + 1)), Shared: part < 1}
	order.Slot.GPUs, order.Slot.Share = cards, cluster.Share(part*float64(cluster.WholeCard(&testNode.Hardware)))
	t := &task{Status: runner.Status{Key: r.n.key(order.ID)}, gpus: newTenancy(&order, placed)}
	r.n.tasks[t.Key] = t
	return &launch{gpuHost: r.gpuHost, t: t, order: order, spec: runner.Spec{Env: map[string]string{}}}
}

func TestTheAgentItselfRefusesToOvercommitACard(t *testing.T) {
	r := newHostRig(t)
	first := r.order(0.5, 0)
	require.True(t, first.check())
	require.True(t, r.order(0.5, 0).check())
	require.True(t, r.order(1, 1).check())
	require.True(t, r.order(0.25, 2).check())
	for _, l := range []*launch{r.order(0.5, 0), r.order(0.001, 0), r.order(0.001, 1), r.order(1, 1), r.order(1, 3, 2)} {
		assert.False(t, l.check())
		assert.Equal(t, released, l.t.gpus.stage)
	}
	assert.Equal(t, 5, strings.Count(r.log.String(), "has no room left"))
	first.t.Ended = 1
	assert.True(t, r.order(0.5, 0).check())
}

func TestALaunchWaitsForACardInDoubtAndIsRefusedAFaultyOne(t *testing.T) {
	r := newHostRig(t)
	r.slots[1].Reading.Trouble = "it does not answer"
	waiting, stopped := r.order(1, 0, 1), r.order(1, 1)
	assert.False(t, waiting.check() || stopped.check())
	assert.Equal(t, placed, waiting.t.gpus.stage)

	stopped.t.stop = new("cancelled")
	assert.False(t, stopped.check())
	assert.Equal(t, released, stopped.t.gpus.stage)

	overdue := r.order(1, 1)
	overdue.doubtSince = time.Now().Add(-time.Hour)
	assert.False(t, overdue.check())
	assert.Equal(t, released, overdue.t.gpus.stage)
	assert.Contains(t, r.log.String(), "GPU 1 of gpu.a gives no reading")

	r.slots[1].Fault = &gpu.Fault{Message: "Xid 79"}
	assert.False(t, waiting.check())
	assert.Equal(t, released, waiting.t.gpus.stage)
	assert.Contains(t, r.log.String(), "GPU 1 of gpu.a is out of service: Xid 79")
}

func TestAWholeCardIsKeptFromAnotherDaemon(t *testing.T) {
	r := newHostRig(t)
	r.foreignPipe = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(r.foreignPipe, "control"), nil, 0o600))
	l := r.order(1, 0)
	l.run()
	assert.Equal(t, launched, l.t.gpus.stage)
	assert.Equal(t, r.settings.pipeRoot()+"/none", l.spec.Env["CUDA_MPS_PIPE_DIRECTORY"])
	assert.Empty(t, l.spec.MPSPipe)
}

func TestIndicesAreTheDriversOrTheContainers(t *testing.T) {
	r := newHostRig(t)
	visible := func(image string) string {
		l := r.order(1, 1, 3)
		l.order.Image = image
		nameCards(&l.spec, &l.order, r.slots, true)
		assert.Equal(t, []string{"GPU-1", "GPU-3"}, l.spec.GPUs)
		return l.spec.Env["CUDA_VISIBLE_DEVICES"] + " " + l.spec.Env["CUDA_DEVICE_ORDER"]
	}
	assert.Equal(t, "2,0 PCI_BUS_ID", visible(""))
	assert.Equal(t, "0,1 PCI_BUS_ID", visible("trainer"))
	r.slots[0].Reading.Lost = "lost"
	assert.Equal(t, "GPU-1,GPU-3 ", visible(""))
}

func TestWhatIsMissingFromAReadingIsNeitherZeroNorIdle(t *testing.T) {
	key := runner.Key{Task: taskID(1)}
	const ours, neighbours, unseen = 1, 2, 3
	owners := ownership{tasks: map[int]runner.Key{ours: key, neighbours: {Task: taskID(2)}}, unseen: map[int]bool{unseen: true}}
	size := func(s model.Size) *model.Size { return &s }
	for name, c := range map[string]struct {
		reading gpu.Reading
		shared  bool
		memory  *model.Size
		quiet   bool
	}{
		"no reading":                  {gpu.Reading{}, true, nil, false},
		"a process without a figure":  {gpu.Reading{Processes: []gpu.Process{{PID: ours}}}, true, nil, false},
		"another PID namespace":       {gpu.Reading{Utilization: new(50), Processes: []gpu.Process{{PID: unseen, Memory: size(9)}}}, true, nil, false},
		"only a neighbour works":      {gpu.Reading{Utilization: new(50), Processes: []gpu.Process{{PID: neighbours, Memory: size(9)}}}, true, size(0), true},
		"a share on a card at rest":   {gpu.Reading{Utilization: new(0), Processes: []gpu.Process{{PID: ours, Memory: size(9)}}}, true, size(9), true},
		"a whole card, only graphics": {gpu.Reading{Utilization: new(50), Processes: []gpu.Process{}}, false, size(0), false},
	} {
		s := owners.sample(key, c.shared, &c.reading)
		assert.Equal(t, c.memory, s.memory, name)
		assert.Equal(t, c.quiet, s.quiet, name)
	}
}

func TestAReportOfUseThatWasLostIsSentAgain(t *testing.T) {
	r := newHostRig(t)
	l := r.order(1, 0)
	l.t.Started = 1
	reports := func(memory model.Size) int {
		r.slots[0].Reading.Processes = []gpu.Process{{PID: 7, Memory: &memory}}
		r.measure(time.Now(), ownership{tasks: map[int]runner.Key{7: l.t.Key}})
		return len(r.takeUses())
	}
	assert.Equal(t, []int{1, 0, 0, 1, 0}, []int{reports(100), reports(100), reports(120), reports(121), reports(50)})
	l.order.Use = &cluster.Use{PeakMemory: new(model.Size(100))}
	r.adopt(l.t, &l.order)
	assert.Equal(t, []int{1, 0}, []int{reports(50), reports(50)})
}

func TestOnlyAProcessThatStaysAndWasNeverAClientBypassesMPS(t *testing.T) {
	var m mpsClients
	bypasses := func(survey uint64, onCard, clients []int) bool {
		_, found := m.bypasser(onCard, clients, survey)
		return found
	}
	require.False(t, bypasses(1, []int{1}, []int{1}))
	for survey := uint64(2); survey < 9; survey++ {
		assert.False(t, bypasses(survey, []int{1}, nil), "a client that is slow to leave the card")
	}
	for range 5 {
		assert.False(t, bypasses(9, []int{2}, nil), "one survey, however often it is compared")
	}
	assert.False(t, bypasses(10, []int{2}, nil))
	assert.True(t, bypasses(11, []int{2}, nil))
}

func TestWhichTasksNeedAMultiuserServer(t *testing.T) {
	own := strconv.Itoa(os.Geteuid())
	differs := func(image, user string) bool {
		_, differs := taskUser(&nodelink.Task{Image: image, Container: &model.Container{User: user}})
		return differs
	}
	assert.False(t, differs("", ""))
	assert.False(t, differs("trainer", own+":100"))
	assert.True(t, differs("trainer", own+"1"))
	assert.Equal(t, own != "0", differs("trainer", ""))
}

func TestOnlyALoneProcessHasAMarginOverItsShare(t *testing.T) {
	stopped := func(overs ...model.Size) bool {
		r := newHostRig(t)
		l := r.order(0.5, 0)
		l.t.Started = 1
		owners := ownership{tasks: map[int]runner.Key{}}
		for pid, over := range overs {
			owners.tasks[pid] = l.t.Key
			memory := l.t.gpus.share.Memory()/model.Size(len(overs)) + over
			r.slots[0].Reading.Processes = append(r.slots[0].Reading.Processes, gpu.Process{PID: pid, Memory: &memory})
		}
		r.measure(time.Now(), owners)
		return l.t.gpus.cause == model.ReasonGPUMemoryExceeded
	}
	assert.Equal(t, []bool{false, true, false, true}, []bool{stopped(512), stopped(513), stopped(0, 0), stopped(0, 2)})
}

func TestAProcessBesideATaskIsForeignOnlyOnceItCannotBeTheTasks(t *testing.T) {
	r := newHostRig(t)
	r.n.standing = registered
	l := r.order(0.5, 0)
	l.start()
	const server, unseen, stranger = 1, 2, 3
	foreign := func() map[string]int {
		s := gpu.Survey{Readings: []gpu.Reading{{Card: r.slots[0].Card, Processes: []gpu.Process{{PID: server}, {PID: unseen}, {PID: stranger}}}}}
		r.nameOccupants(&s, ownership{servers: map[int]bool{server: true}, unseen: map[int]bool{unseen: true}})
		r.surveys++
		return s.Foreign
	}
	for range 3 {
		assert.Empty(t, foreign(), "the task is starting")
	}
	l.t.Started = 1
	assert.Equal(t, map[string]int{"GPU-0": stranger}, foreign())
	l.t.gpus.stage = released
	assert.Equal(t, map[string]int{"GPU-0": stranger}, foreign(), "the task has only just left")
	assert.Equal(t, map[string]int{"GPU-0": unseen}, foreign())
	r.settings.AllowForeignProcesses = true
	assert.Empty(t, foreign())
}
