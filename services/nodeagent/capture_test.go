//go:build linux

package nodeagent

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/runner"
)

func (r *rig) outputPath(job uint64) string {
	return runner.OutputPath(r.dataDir, runner.Key{Node: testNode.Name, Cluster: "first", Task: taskID(job)})
}

// stored is the output file as it is now.
func (r *rig) stored(job uint64) string {
	content, _ := os.ReadFile(r.outputPath(job))
	return string(content)
}

// assertCounted checks for the output of seq, without printing all of it on a failure.
func assertCounted(t *testing.T, last int, output string) {
	t.Helper()
	var lines strings.Builder
	for number := range last {
		fmt.Fprintln(&lines, number+1)
	}
	if output != lines.String() {
		t.Errorf("the output, of %d bytes, is not the %d bytes that count to %d", len(output), lines.Len(), last)
	}
}

// limitSupervisor sets a soft limit, and returns what lifts it.
func (r *rig) limitSupervisor(resource int, soft uint64) (lift func()) {
	r.t.Helper()
	pid := r.supervisor()
	require.Positive(r.t, pid)
	var before unix.Rlimit
	require.NoError(r.t, unix.Prlimit(pid, resource, nil, &before))
	require.NoError(r.t, unix.Prlimit(pid, resource, &unix.Rlimit{Cur: soft, Max: before.Max}, nil))
	return func() { require.NoError(r.t, unix.Prlimit(pid, resource, &before, nil)) }
}

func TestReopeningStdoutOrStderrLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.place(r.script(1, `echo 1; echo 2 > /dev/stderr; echo 3 >&2; echo 4 > /dev/stdout; echo 5 | tee /dev/stderr > /dev/null
		echo 6 >> /dev/stderr; echo 7 > /proc/self/fd/1; exec > /dev/stderr; echo 8`))
	assert.Equal(t, cluster.Exit{}, r.ended(1).Exit)
	assert.Equal(t, "1\n2\n3\n4\n5\n6\n7\n8\n", r.output(1))
}

func TestAllOutputIsInTheFileWhenTheEndIsReported(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	const jobs = 40
	for job := range uint64(jobs) {
		job++
		r.place(r.script(job+1, "exec seq 50000"))
	}
	for job := range uint64(jobs) {
		job++
		r.ended(job + 1)
		assertCounted(t, 50000, r.stored(job+1))
	}
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", r.supervisor()))
	require.NoError(t, err)
	assert.Less(t, len(descriptors), jobs, "the pipes are closed")
}

func TestOutputIsCopiedWithoutTheAgent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	kill := r.agentProcess("")
	r.place(r.script(1, "await go; seq 200000"))
	r.started(1)
	kill(syscall.SIGKILL)
	r.touch("go")
	r.supervisorExits()
	assertCounted(t, 200000, r.stored(1))
}

func TestATaskThatNeverPausesCanBeStopped(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.place(r.script(1, "while :; do echo more; done"))
	r.eventually("the task writes", func() bool { return r.output(1) != "" })
	r.stop(1, "cancelled")
	assert.Equal(t, "SIGTERM", r.ended(1).Exit.Signal)
	assert.Equal(t, "berth: cancelled\n", strings.ReplaceAll(r.stored(1), "more\n", ""))
}

func TestAnOutsiderThatHoldsThePipeDoesNotDelayTheEnd(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.place(r.script(1, "echo $$ > pid; await go; echo done"))
	// The master of a shared ssh connection is such a process.
	held, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/1", r.pid("pid")), os.O_WRONLY, 0)
	require.NoError(t, err)
	defer func() { assert.NoError(t, held.Close()) }()
	r.touch("go")
	assert.Equal(t, cluster.Exit{}, r.ended(1).Exit)
	assert.Equal(t, "done\n", r.output(1))
}

func TestOutputWaitsForRoomOnTheDisk(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.place(r.script(1, "await go; seq 200000"), r.script(2, "await go; exec seq 200000"))
	r.started(1)
	r.started(2)
	// A limit on the size of files refuses writes as a full disk does.
	const room = 100_001
	lift := r.limitSupervisor(unix.RLIMIT_FSIZE, room)
	r.touch("go")
	r.eventually("the room is used up", func() bool { return len(r.stored(1)) == room && len(r.stored(2)) == room })

	r.stop(2, "cancelled")
	assert.Equal(t, "SIGTERM", r.ended(2).Exit.Signal)
	lift()
	assert.Equal(t, cluster.Exit{}, r.ended(1).Exit)
	assertCounted(t, 200000, r.stored(1))
}

func TestATaskOutlivesItsOutputFile(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.place(r.script(1, "await go; seq 200000"))
	r.started(1)
	require.NoError(t, os.Remove(r.outputPath(1)))
	r.touch("go")
	assert.Equal(t, cluster.Exit{}, r.ended(1).Exit)
	assert.NoFileExists(t, r.outputPath(1))
}

func TestTheNextSupervisorSavesWhatADeadOneHadNotCopied(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stop := r.startAgent()
	// Once the main process has gone, only the pipe shows whose the other one is.
	r.place(r.script(1, `setsid env -i PATH="$PATH" sh -c 'echo $$ > scrubbed; exec sleep 600' &
		echo $$ > main; await go; echo last words; echo > written; await orphaned; echo unheard; exec sleep 600`))
	r.started(1)
	main, scrubbed := r.pid("main"), r.pid("scrubbed")
	stop()
	require.NoError(t, syscall.Kill(r.supervisor(), syscall.SIGSTOP))
	r.touch("go")
	r.read("written")
	r.killSupervisor()
	r.touch("orphaned")
	r.eventually("a write ends the main process", func() bool { return !alive(main) })

	r.startAgent()
	assert.Equal(t, cluster.Exit{Lost: true, Cause: model.ReasonSupervisorDied, Detail: "its supervisor died; the node is still up"}, r.ended(1).Exit)
	assertGone(t, scrubbed)
	assert.Equal(t, "last words\nberth: the task was lost when its node's supervisor died\n", r.output(1))
}

func TestTasksBeyondTheLimitOnOpenFilesAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.place(r.script(1, "exec sleep 600"))
	r.started(1)
	r.limitSupervisor(unix.RLIMIT_NOFILE, 65)
	r.place(r.script(2, "true"))
	exit := r.ended(2).Exit
	assert.Equal(t, 126, exit.Code)
	assert.Contains(t, exit.StartError, "limit of 65 open files")

	r.stop(1, "")
	r.ended(1)
	r.place(r.script(3, "true"))
	assert.Equal(t, cluster.Exit{}, r.ended(3).Exit)
}
