//go:build linux

package nodeagent

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/pkg/model"
)

// reorder changes the node's full orders in a new round, and sends them.
func (r *rig) reorder(change func(*nodelink.Orders)) {
	r.with(func() {
		r.orders.Round++
		change(&r.orders)
		r.sendFull()
	})
}

func TestOldOrdersAreIgnoredEvenAfterARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stop := r.startAgent()
	var stale nodelink.Orders
	r.with(func() { stale = r.orders })
	stale.Tasks = []nodelink.Task{r.script(9, "echo > stale")}
	r.place(r.script(1, "await go; exit 3"))
	r.started(1)
	r.with(func() { r.publish(stale) })
	r.caughtUp()

	stop()
	r.with(func() { r.mute = true })
	ready, _ := r.launchAgent(testNode)
	r.eventually("the new agent listens", func() bool {
		_, err := r.conn.NATS.Request(nodelink.OutputSubject(testNode.Name), []byte("{}"), time.Second)
		return err == nil
	})
	r.with(func() {
		r.publish(stale)
		r.mute = false
	})
	receive(t, ready)
	r.touch("go")
	assert.Equal(t, cluster.Exit{Code: 3}, r.ended(1).Exit)
	assert.True(t, r.ask(9, 0, 0).Unknown)
}

func TestReportsThatTheLogLacksAreSentAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.with(func() { r.deaf = true })
	r.place(r.script(1, "echo >> runs; await go; exit 3"))
	start := r.started(1)
	r.reorder(func(*nodelink.Orders) { clear(r.starts) })
	assert.Equal(t, start, r.started(1))

	// While no matcher answers, the agent asks for orders and leaves the inbox alone.
	r.caughtUp()
	r.with(func() { r.mute = true })
	r.touch("go")
	end := r.ended(1)
	r.with(func() { r.beats = nil })
	r.await("the agent keeps asking", func() bool { return len(r.beats) > 3 && r.beats[len(r.beats)-3].Round == 0 })
	r.with(func() {
		assert.Len(t, r.ends[1], 1)
		r.deaf, r.mute = false, false
	})
	r.await("the log has the end", func() bool { return len(r.orders.Tasks) == 0 })
	r.with(func() { assert.Equal(t, end, r.ends[1][1]) })
	assert.Equal(t, "\n", r.read("runs"))
}

func TestTasksThatMustNotStart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.with(func() { r.deaf = true })
	stopped, unknown := r.script(1, "echo > ran"), r.script(2, "echo > ran")
	stopped.Stop, stopped.StopReason, unknown.Started = true, "cancelled by alice", true
	r.place(stopped, unknown)
	assert.Equal(t, cluster.Exit{Unstarted: true}, r.ended(1).Exit)
	assert.Equal(t, cluster.Exit{Lost: true}, r.ended(2).Exit)

	r.reorder(func(orders *nodelink.Orders) {
		orders.Tasks = []nodelink.Task{r.script(1, "echo > ran"), r.script(3, "true")}
	})
	r.ended(3)
	assert.Equal(t, "berth: cancelled by alice\n", r.output(1))
	assert.NoFileExists(t, filepath.Join(r.scratch, "ran"))
}

func TestAGapInOrdersAndARollCallBringAHeartbeat(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.with(func() { r.orders.HeartbeatEvery = model.Duration(time.Hour) })
	r.startAgent()
	r.with(func() {
		r.orders.Round++
		r.orders.Tasks, r.sent = []nodelink.Task{r.script(1, "exit 1")}, r.orders.Round
	})
	r.place(r.script(2, "exit 2"))
	assert.Equal(t, 1, r.ended(1).Exit.Code)
	assert.Equal(t, 2, r.ended(2).Exit.Code)

	r.with(func() { r.beats = nil })
	require.NoError(t, r.conn.NATS.Publish(nodelink.RollCallSubject, nil))
	r.await("the node answers", func() bool { return len(r.beats) > 0 })
}

func TestOrdersInPartsAreFollowedOnlyWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.place(r.script(1, "await go; exit 3"))
	r.started(1)
	r.with(func() {
		r.mute = true
		r.orders.Round++
		r.orders.Tasks, r.sent = append(r.orders.Tasks, r.script(2, "true")), r.orders.Round
		part := func(number int, more bool, tasks ...nodelink.Task) {
			orders := r.orders
			orders.Part, orders.More, orders.Tasks = number, more, tasks
			r.publish(orders)
		}
		part(0, true, r.orders.Tasks[1])
		part(2, false)
		part(0, true, r.orders.Tasks[1])
		part(1, false, r.orders.Tasks[0])
	})
	r.ended(2)
	r.touch("go")
	assert.Equal(t, cluster.Exit{Code: 3}, r.ended(1).Exit)
}

func TestALostNodeKillsItsTasksBeforeItJoinsAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.place(r.script(1, `trap "" TERM; `+escapees("")+"sleep 600"))
	pids := r.escapees()
	var lostRound uint64
	r.reorder(func(orders *nodelink.Orders) {
		orders.Agent, orders.Hardware, orders.Tasks, lostRound = "", nil, nil, orders.Round
	})
	r.await("the node joins again", func() bool { return len(r.joins) > 1 })
	assertGone(t, pids...)
	r.with(func() { assert.Equal(t, lostRound, r.joins[1].Round) })
	assert.Contains(t, r.output(1), reasonDropped)
}

func TestATakenNameIsLeftAloneUntilItIsFree(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.with(func() { r.orders.Agent, r.orders.Tasks = "other", []nodelink.Task{r.script(1, "echo > ran")} })
	ready, _ := r.launchAgent(testNode)
	r.caughtUp()
	r.place(r.script(2, "echo > ran"))
	r.caughtUp()
	r.with(func() { assert.Empty(t, r.joins) })
	select {
	case <-ready:
		t.Error("the agent is ready")
	default:
	}
	r.reorder(func(orders *nodelink.Orders) { orders.Agent, orders.Tasks = "", nil })
	receive(t, ready)
	assert.Zero(t, r.supervisor())
}

func TestChangedHardwareIsRegistered(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()()
	smaller := testNode
	smaller.GPUs--
	ready, _ := r.launchAgent(smaller)
	receive(t, ready)
	r.with(func() { assert.Equal(t, smaller.Hardware, *r.orders.Hardware) })
}

func TestAnotherClusterStartsAfresh(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.place(r.script(1, "echo old; echo $$ > pid; sleep 600"))
	pid := r.pid("pid")
	r.started(1)
	r.reorder(func(orders *nodelink.Orders) {
		*orders = nodelink.Orders{Cluster: "second", Round: 1, Full: true, HeartbeatEvery: orders.HeartbeatEvery}
	})
	r.await("the node joins", func() bool { return r.orders.Agent != "" })
	assertGone(t, pid)
	assert.True(t, r.ask(1, 0, 0).Unknown)
	r.place(r.script(1, "echo new"))
	assert.Equal(t, cluster.Exit{}, r.ended(1).Exit)
	assert.Equal(t, "new\n", r.output(1))
}

func TestLocalNode(t *testing.T) {
	spec, err := LocalNode()
	require.NoError(t, err)
	assert.Empty(t, spec.Validate())
	assert.Positive(t, spec.Memory)
	assert.Equal(t, "my-box.lan", nodeName("(my box.lan)"))
	assert.Equal(t, "local", nodeName(""))

	root := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(root, "inner"), 0o700))
	for name, content := range map[string]string{"cpu.max": "150000 100000", "inner/cpu.max": "max 100000", "inner/memory.max": "536870912"} {
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(content+"\n"), 0o600))
	}
	hardware := testNode.Hardware
	limitToCgroup(&hardware, root, "/inner")
	assert.Equal(t, model.Milli(1500), hardware.CPUs)
	assert.Equal(t, 512*model.MiB, hardware.Memory)
}
