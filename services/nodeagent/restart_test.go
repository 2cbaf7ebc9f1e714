//go:build linux

package nodeagent

import (
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

func (r *rig) supervisorExits() {
	r.t.Helper()
	r.eventually("the supervisor exits", func() bool { return r.supervisor() == 0 })
}

func (r *rig) killSupervisor() {
	r.t.Helper()
	pid := r.supervisor()
	require.Positive(r.t, pid)
	require.NoError(r.t, syscall.Kill(pid, syscall.SIGKILL))
	r.eventually("the supervisor dies", func() bool { return !alive(pid) })
}

func TestARestartedAgentAdoptsTasksWithTheirRealExits(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			r := newRig(t)
			kill := r.agentProcess("")
			// The log never gets the starts, so only the journal keeps the tasks from running again.
			r.with(func() { r.deaf = true })
			r.place(r.script(1, "echo $$ >> one; await first; echo bye; exit 7"), r.script(2, "echo $$ >> two; await second; exit 8"))
			first, second := r.started(1), r.started(2)
			one, two := r.pid("one"), r.pid("two")
			kill(signal)

			r.touch("first")
			r.eventually("the first task exits", func() bool { return !alive(one) })
			assert.True(t, alive(two))
			r.with(func() { r.deaf = false })
			stop := r.startAgent()
			end := r.ended(1)
			assert.Equal(t, cluster.Exit{Code: 7}, end.Exit)
			assert.Equal(t, first.At, end.Started)
			assert.Equal(t, "bye\n", r.output(1))

			// This time the supervisor leaves too, and the end comes from the disk.
			stop()
			r.touch("second")
			r.supervisorExits()
			over := cluster.TimeOf(time.Now())
			r.startAgent()
			end = r.ended(2)
			assert.Equal(t, cluster.Exit{Code: 8}, end.Exit)
			assert.Equal(t, second.At, end.Started)
			assert.LessOrEqual(t, end.At, over)
			assert.Equal(t, []int{one, two}, []int{r.pid("one"), r.pid("two")})
			r.with(func() { assert.Len(t, r.joins, 1) })
		})
	}
}

func TestTheGraceRunsOutWithoutTheAgent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stop := r.startAgent()
	task := r.script(1, `trap 'echo > told' TERM; echo $$ > pid; await never`)
	task.Grace = model.Duration(time.Second)
	r.place(task)
	pid := r.pid("pid")
	r.stop(1, "cancelled")
	r.read("told")
	stop()
	r.supervisorExits()
	assertGone(t, pid)
	r.startAgent()
	assert.Equal(t, "SIGKILL", r.ended(1).Exit.Signal)
}

func TestTheTasksOfADeadSupervisorAreKilledAndLost(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.place(r.script(1, `echo $$ > main; setsid sleep 600 & echo $! > child; (setsid sh -c 'echo $$ > daemon; exec sleep 600' &); wait`))
	start := r.started(1)
	pids := []int{r.pid("main"), r.pid("child"), r.pid("daemon")}
	r.killSupervisor()
	r.place(r.script(2, "exit 4"))

	end := r.ended(1)
	assert.Equal(t, cluster.Exit{Lost: true, Cause: model.ReasonSupervisorDied, Detail: "its supervisor died; the node is still up"}, end.Exit)
	assert.Equal(t, start.At, end.Started)
	assertGone(t, pids...)
	assert.Contains(t, r.output(1), "supervisor died")

	r.ended(2)
	r.place(r.script(3, "exit 5"))
	assert.Equal(t, cluster.Exit{Code: 5}, r.ended(3).Exit)
}

func TestAfterAPowerCutATaskThatMayHaveRunIsNotRunAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	kill := r.agentProcess("")
	r.place(r.script(1, "true"))
	r.ended(1)
	kill(syscall.SIGKILL)
	r.supervisorExits()

	// What a power cut leaves is a journal of another boot that was never closed.
	path := filepath.Join(r.dataDir, "supervisor", "journal")
	journal, err := os.ReadFile(path)
	require.NoError(t, err)
	journal = regexp.MustCompile(`"boot":"[^"]*"`).ReplaceAll(journal, []byte(`"boot":"earlier"`))
	require.NoError(t, os.WriteFile(path, journal[:len(journal)-5], 0o600))

	r.place(r.script(2, "exit 2"))
	stop := r.startAgent()
	assert.Equal(t, cluster.Exit{Lost: true}, r.ended(2).Exit)
	r.place(r.script(3, "exit 3"))
	assert.Equal(t, cluster.Exit{Code: 3}, r.ended(3).Exit)

	stop()
	r.supervisorExits()
	r.place(r.script(4, "exit 4"))
	r.startAgent()
	assert.Equal(t, cluster.Exit{Code: 4}, r.ended(4).Exit)
}

func TestAStartThatCannotBeRecordedFails(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// A directory in the way of its draft stops the journal from being written, as a full disk does.
	obstacle := filepath.Join(r.dataDir, "supervisor", "journal.new")
	require.NoError(t, os.MkdirAll(obstacle, 0o700))
	r.startAgent()
	r.place(r.script(1, "echo > ran"))
	exit := r.ended(1).Exit
	assert.Equal(t, 126, exit.Code)
	assert.Contains(t, exit.StartError, "cannot record the start")
	assert.NoFileExists(t, filepath.Join(r.scratch, "ran"))

	require.NoError(t, os.Remove(obstacle))
	r.eventually("the journal is written", func() bool {
		_, err := os.Stat(filepath.Join(r.dataDir, "supervisor", "journal"))
		return err == nil
	})
	r.place(r.script(2, "true"))
	assert.Equal(t, cluster.Exit{}, r.ended(2).Exit)
}

func TestRemovingTheDataDirectoryLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stop := r.startAgent()
	r.place(r.script(1, `trap "" TERM; `+escapees("")+"sleep 600"))
	pids := r.escapees()
	stop()
	r.eventually("the data directory is removed", func() bool { return os.RemoveAll(r.dataDir) == nil })
	r.supervisorExits()
	assertGone(t, pids...)
	assert.NoDirExists(t, r.dataDir)
}

func TestTasksGoOnWhileTheBrokerIsAway(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.place(r.script(1, "echo $$ > pid; await go; exit 6"), r.script(2, "exec sleep 600"))
	pid := r.pid("pid")
	r.started(1)
	r.started(2)
	r.broker.Stop()
	r.touch("go")
	r.eventually("the task exits", func() bool { return !alive(pid) })
	r.broker.Restart(t)
	assert.Equal(t, cluster.Exit{Code: 6}, r.ended(1).Exit)
	r.stop(2, "")
	assert.Equal(t, "SIGTERM", r.ended(2).Exit.Signal)
}

func TestRunRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	try := func(dataDir string, nodes ...model.NodeSpec) error {
		return Run(t.Context(), Config{NATS: r.broker.Agent(), DataDir: dataDir, Nodes: nodes, Log: zerolog.Nop()})
	}
	assert.ErrorContains(t, try(r.dataDir, testNode), "another agent is using the data directory")
	assert.ErrorContains(t, try("", testNode), "needs a data directory")
	assert.ErrorContains(t, try(t.TempDir(), testNode, testNode), `two nodes are named "gpu.a"`)
	assert.ErrorContains(t, try(t.TempDir(), model.NodeSpec{Name: "../up", Hardware: testNode.Hardware}), "not a valid name")

	newer := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(newer, "supervisor"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(newer, "supervisor", "journal"), []byte(`{"version":2}`+"\n"), 0o600))
	assert.ErrorContains(t, try(newer, testNode), "the journal has format 2")
}
