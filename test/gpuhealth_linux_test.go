package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/dockertest"
	"github.com/berth-scheduler/berth/pkg/events"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
	"github.com/berth-scheduler/berth/test/internal/standin"
)

func TestAGangKeepsItsRetryWhenAHealthyRankExitsFirst(t *testing.T) {
	g := startGPUNode(t, 1, unhurried)
	peer := newPeer(g, "peer")
	job := g.submit(`[ $A = 2 ] && exit; echo yes >$CUDA_VISIBLE_DEVICES; await crash.$CUDA_VISIBLE_DEVICES; exit 1`, "--gpus", "1", "--count", "2")
	g.work.Await(standin.UUID(0))
	g.work.Await("peer")
	// No poll finds this. Only the look at the card of the rank that is stopped does.
	peer.RaiseXid(0, 79)
	g.work.Touch("crash." + standin.UUID(0))
	g.requireLost(job, model.ReasonGPUFault, "Xid 79")
}

// newPeer adds a node with one card, which has the node's name for its UUID.
func newPeer(g *gpuNode, name string) *standin.Machine {
	m := standin.New(g.t, 1)
	m.Set(0, standin.State{"uuid": name})
	harness.SpawnWith(g.t, m.Env(), "agent", "--config", g.config, "--data-dir", harness.ScratchDir(g.t), "--name", name).AwaitOutput("joined the cluster")
	return m
}

func TestOnlyAnotherJobsSuspectXidTakesACardOut(t *testing.T) {
	g := startGPUNode(t, 1, brisk)
	const script = `echo yes >on$BERTH_ARRAY_INDEX; await crash$BERTH_ARRAY_INDEX; exit 1`
	array := g.submit(script, "--gpus", "1", "--array", "3")
	for _, index := range []string{"0", "1", "2"} {
		g.work.Await("on" + index)
		g.machine.RaiseXid(0, 109)
		require.Empty(t, g.awaitPolls(2).GPUs[0].Fault)
		g.work.Touch("crash" + index)
	}
	g.Await(array, model.Failed)

	other := g.submit("await never", "--gpus", "1")
	g.Await(other, model.Running)
	g.awaitPolls(3)
	g.machine.RaiseXid(0, 109)
	g.requireLost(other, model.ReasonGPUFault, "not from the same job")
}

func TestASlowDriverFaultsNoCard(t *testing.T) {
	t.Parallel()
	const settings, longer = "poll_interval: 100ms, telemetry_interval: 100ms, timeout: 700ms, lost_after: 100ms", 2000
	for name, c := range map[string]struct {
		cards int
		delay func(*standin.Machine, any)
	}{
		"every call": {1, func(m *standin.Machine, delay any) { m.SetDriver(standin.State{"delay": delay}) }},
		"every card": {3, func(m *standin.Machine, delay any) {
			for card := range 3 {
				m.Set(card, standin.State{"delay": delay})
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			g := startGPUNode(t, c.cards, settings)
			job := g.submit("await done", "--gpus", fmt.Sprint(c.cards))
			g.Await(job, model.Running)
			c.delay(g.machine, longer)
			g.awaitNode("the driver is unread", func(node model.Node) bool { return node.NoDriver != "" })
			g.awaitPolls(4)
			assert.Empty(t, g.node().Faults)
			c.delay(g.machine, nil)
			g.awaitNode("the driver is back", func(node model.Node) bool { return node.NoDriver == "" })
			g.requireUndisturbed(job)
		})
	}
}

func TestALateAnswerIsACardsReading(t *testing.T) {
	g := startGPUNode(t, 2, impatient)
	g.machine.Set(1, standin.State{"delay": 2000, "celsius": 71})
	g.awaitMeasurement("the slow card is read", func(m events.Measurement) bool {
		return assert.ObjectsAreEqual(new(71), m.GPUs[1].TemperatureCelsius)
	})
	assert.Len(t, g.Await(g.submit("true", "--gpus", "2"), model.Succeeded).Attempts, 1)
}

func TestEverySlowCardIsReached(t *testing.T) {
	g := startGPUNode(t, 8, impatient)
	for card := range 8 {
		g.machine.Set(card, standin.State{"delay": 700})
	}
	g.awaitPolls(1)
	assert.Len(t, g.Await(g.submit("true", "--gpus", "8"), model.Succeeded).Attempts, 1)
}

func TestACardWaitsForItsFabric(t *testing.T) {
	g := startGPUNode(t, 2, brisk)
	g.machine.Set(1, standin.State{"fabric": 2})
	assert.Contains(t, g.awaitFaults(1).Faults[0].Message, "nvidia-fabricmanager")
	job := g.submit("true", "--gpus", "2")
	g.machine.Set(1, standin.H100(1))
	assert.Len(t, g.Await(job, model.Succeeded).Attempts, 1)
}

func TestACardIsNotGivenOutUnderAForeignProcess(t *testing.T) {
	g := startGPUNode(t, 2, brisk)
	foreign := exec.CommandContext(t.Context(), g.machine.Path("cuda-client"), "70000", filepath.Join(g.work.Path, "leave"))
	foreign.Env = append(g.machine.Env(), "CUDA_VISIBLE_DEVICES="+standin.UUID(0))
	require.NoError(t, foreign.Start())
	assert.Contains(t, g.awaitFaults(0).Faults[0].Message, fmt.Sprint("process ", foreign.Process.Pid))
	assert.Equal(t, []int{1}, g.Await(g.submit("cuda-client 1", "--gpus", "1"), model.Succeeded).Attempts[0].Tasks[0].GPUs)

	job := g.submit("true", "--gpus", "2")
	g.work.Touch("leave")
	require.NoError(t, foreign.Wait())
	assert.Len(t, g.Await(job, model.Succeeded).Attempts, 1)
}

func TestACardThatIsToBeDrainedLetsItsTasksFinish(t *testing.T) {
	g := startGPUNode(t, 1, brisk)
	running, _ := g.share("a")
	g.machine.Set(0, standin.State{"recovery": 4})
	assert.True(t, g.awaitFaults(0).Faults[0].Draining)
	waiting := g.submit("true", "--gpu-memory", "1GiB")
	g.awaitPolls(3)
	g.work.Touch("done")
	assert.Len(t, g.Await(running, model.Succeeded).Attempts, 1)
	assert.Empty(t, g.Job(waiting).Attempts)

	g.machine.Set(0, standin.State{"recovery": 0})
	g.Must("node", "resume", gpuNodeName)
	g.Await(waiting, model.Succeeded)
}

func TestAContainerWithAGPUWaitsForTheToolkit(t *testing.T) {
	const hook = "nvidia-container-runtime-hook"
	if _, err := exec.LookPath(hook); err == nil {
		t.Skip("this host has the NVIDIA Container Toolkit")
	}
	image := dockertest.Image(t)
	g := startGPUNode(t, 1, brisk)
	g.awaitNode("the node says so", func(node model.Node) bool { return strings.Contains(node.NoGPUContainers, "Toolkit") })
	job := submitScript(t, g.Cluster, g.work, "true", inContainer(image, g.work), "resources: {gpus: 1}")
	g.Await(submitScript(t, g.Cluster, g.work, "true", inContainer(image, g.work)), model.Succeeded)
	assert.Empty(t, g.Job(job).Attempts)
	assert.Contains(t, g.Must("status", job), "lacks the NVIDIA Container Toolkit")
	assert.Contains(t, g.Must("nodes"), "no-gpu-containers")

	g.Must("cancel", job)
	require.NoError(t, os.Symlink("/bin/true", g.machine.Path(hook)))
	g.awaitNode("the toolkit is found", func(node model.Node) bool { return node.NoGPUContainers == "" })
}
