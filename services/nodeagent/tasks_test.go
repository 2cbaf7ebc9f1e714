//go:build linux

package nodeagent

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/pkg/model"
)

func TestATaskRunsAndItsExitIsReported(t *testing.T) {
	r := newRig(t)
	r.startAgent()
	assert.Zero(t, r.supervisor(), "there is no supervisor before the first task")

	before := cluster.TimeOf(time.Now())
	r.place(r.script(1, "echo out; echo err >&2; cat; exit 3"), r.script(2, "kill -USR1 $$"))
	end := r.ended(1)
	assert.Equal(t, cluster.Exit{Code: 3}, end.Exit)
	assert.IsNonDecreasing(t, []cluster.Time{before, end.Started, end.At, cluster.TimeOf(time.Now())})
	assert.Equal(t, "out\nerr\n", r.output(1))
	assert.Equal(t, cluster.Exit{Code: 128 + int(syscall.SIGUSR1), Signal: "SIGUSR1"}, r.ended(2).Exit)
}

func TestATaskGetsItsOwnEnvironment(t *testing.T) {
	t.Setenv("BERTH_CONTEXT", "/secret")
	t.Setenv("LC_PAPER", "C")
	t.Setenv("TZ", "UTC")
	r := newRig(t)
	r.startAgent()
	gang := nodelink.Task{
		ID: cluster.TaskID{AttemptID: cluster.AttemptID{Job: cluster.JobNumber(1), Number: 2}, Rank: 3}, Nodes: 4, Slot: cluster.Slot{GPUs: []int{1, 3}},
		Command: []string{"sh", "-c", `env > "$0/env"`, r.scratch}, Env: map[string]string{"TZ": "CET", "BERTH_NODE": "mine", "A": "b c"},
	}
	r.place(gang, nodelink.Task{ID: taskID(2), Command: []string{"env"}}, nodelink.Task{ID: taskID(3), Command: []string{"pwd"}})
	r.ended(1)
	r.ended(2)
	r.ended(3)

	assert.Subset(t, strings.Split(r.read("env"), "\n"), []string{
		"BERTH_JOB_ID=1", "BERTH_ATTEMPT=2", "BERTH_NODE=gpu.a", "BERTH_INSTANCE_TYPE=g5", "BERTH_NODE_RANK=3", "BERTH_NODE_COUNT=4",
		"CUDA_VISIBLE_DEVICES=1,3", "TZ=CET", "LC_PAPER=C", "A=b c", "PATH=" + os.Getenv("PATH"),
	})
	assert.Contains(t, r.output(2), "\nCUDA_VISIBLE_DEVICES=\n")
	assert.NotContains(t, r.output(2), "secret")
	assert.Equal(t, filepath.Join(r.dataDir, "nodes", "gpu.a", "work")+"\n", r.output(3))
}

func TestATaskInheritsNoIgnoredSignalOrDescriptor(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	signal := r.agentProcess(`trap "" HUP INT QUIT PIPE TSTP TTOU USR1`)
	r.place(
		nodelink.Task{ID: taskID(1), Command: []string{"grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"}},
		r.script(2, "ls /proc/$$/fd; readlink /proc/$$/fd/0; true"),
	)
	r.ended(1)
	r.ended(2)
	assert.Regexp(t, `^SigBlk:\s+0+\nSigIgn:\s+0+\n$`, r.output(1))
	assert.Equal(t, "0\n1\n2\n/dev/null\n", r.output(2))
	signal(syscall.SIGKILL)
}

func TestTheProgramIsFoundFromTheTasksPathAndWorkdir(t *testing.T) {
	r := newRig(t)
	r.startAgent()
	require.NoError(t, os.Mkdir(filepath.Join(r.scratch, "bin"), 0o700))
	write := func(name, content string, mode os.FileMode) {
		require.NoError(t, os.WriteFile(filepath.Join(r.scratch, name), []byte(content), mode))
	}
	write("bin/tool", "#!/bin/sh\nexit 9\n", 0o700)
	write("data", "", 0o600)
	write("orphaned", "#!/no/such/shell\n", 0o700)
	write("garbage", "\x00\x01", 0o700)

	for i, c := range []struct {
		program, workdir string
		code             int
		cause            string
	}{
		{"tool", r.scratch, 9, ""},
		{"./bin/tool", r.scratch, 9, ""},
		{"sh", r.scratch, 127, `cannot run "sh": command not found in PATH`},
		{"./none", r.scratch, 127, `cannot run "./none": no such file`},
		{"./data", r.scratch, 126, "is not executable"},
		{"./bin", r.scratch, 126, "is a directory"},
		{"./orphaned", r.scratch, 127, "its interpreter was not found"},
		{"./garbage", r.scratch, 126, "exec format error"},
		{"/bin/sh", r.scratch + "/none", 126, `/none": no such file or directory`},
		{"/bin/sh", r.scratch + "/data", 126, `/data": not a directory`},
		{"", r.scratch, 127, "the command is empty"},
	} {
		job := uint64(i + 1)
		r.place(nodelink.Task{ID: taskID(job), Command: []string{c.program}, Workdir: c.workdir, Env: map[string]string{"PATH": "bin"}})
		end := r.ended(job)
		assert.Equal(t, c.code, end.Exit.Code, c.program)
		if c.cause != "" {
			assert.Contains(t, end.Exit.StartError, c.cause)
			assert.Zero(t, end.Started)
			assert.Equal(t, "berth: "+end.Exit.StartError+"\n", r.output(job))
		}
	}
}

// escapees starts three processes that leave the task's session. Each runs prelude, and writes its pid to a file.
func escapees(prelude string) string {
	return `body='` + prelude + ` echo $$ > $0; exec sleep 600'
		setsid sh -c "$body" child &
		(setsid sh -c "$body" daemon > /dev/null 2>&1 &)
		(setsid env -i PATH="$PATH" sh -c "$body" scrubbed &)
		await child; await daemon; await scrubbed
	`
}

// sleeper writes "ready" only after its exec. Until then a child has its shell's trap, which swallows a SIGTERM.
const sleeper = `sh -c 'echo > ready; exec sleep 600' & wait`

func (r *rig) escapees() []int { return []int{r.pid("child"), r.pid("daemon"), r.pid("scrubbed")} }

func assertGone(t *testing.T, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		assert.False(t, alive(pid), "process %d is left", pid)
	}
}

func TestStopSendsSIGTERMToTheWholeTreeAndNoOther(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.place(r.script(1, "(setsid sh -c 'echo $$ > other; exec sleep 600' &); await never"))
	other := r.pid("other")
	r.place(r.script(2, escapees("")+`trap 'echo saved; exit 0' TERM; printf half; `+sleeper))
	pids := r.escapees()
	r.read("ready")

	r.stop(2, "preempted by\njob 7")
	assert.Equal(t, cluster.Exit{Stopped: true}, r.ended(2).Exit)
	assertGone(t, pids...)
	assert.Equal(t, "half\nberth: preempted by job 7\nsaved\n", r.output(2))
	assert.True(t, alive(other))
}

func TestStopKillsWhatIgnoresSIGTERMAfterTheGrace(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	task := r.script(1, `trap "" TERM; `+escapees("")+"sleep 600")
	task.Grace = model.Duration(200 * time.Millisecond)
	r.place(task)
	pids := r.escapees()

	asked := cluster.TimeOf(time.Now())
	r.stop(1, "cancelled")
	end := r.ended(1)
	assert.Equal(t, cluster.Exit{Code: 137, Signal: "SIGKILL", Stopped: true}, end.Exit)
	assert.GreaterOrEqual(t, end.At, asked.Add(task.Grace))
	assertGone(t, pids...)
}

func TestLeftoversAreEndedBeforeTheEndIsReported(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		prelude string
		grace   time.Duration
	}{"by SIGTERM": {"", time.Hour}, "by SIGKILL": {`trap "" TERM;`, 50 * time.Millisecond}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.startAgent()
			task := r.script(1, escapees(c.prelude)+"await go; exit 5")
			task.Grace = model.Duration(c.grace)
			r.place(task)
			pids := r.escapees()
			r.touch("go")
			assert.Equal(t, cluster.Exit{Code: 5}, r.ended(1).Exit)
			assertGone(t, pids...)
		})
	}
}

func TestAnOrphanWithoutATraceEndsWithTheLastTaskThatCouldOwnIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.place(r.script(1, `(setsid env -i PATH="$PATH" sh -c 'echo $$ > stray; exec sleep 600' > /dev/null 2>&1 &); await go`))
	stray := r.pid("stray")
	r.place(r.script(2, "true"))
	r.ended(2)
	assert.True(t, alive(stray))
	r.touch("go")
	r.ended(1)
	assertGone(t, stray)
}

func TestEveryTaskOfABurstRunsOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	const jobs = 200
	for job := range uint64(jobs) {
		job++
		r.place(r.script(job+1, "echo >> runs; exit $((BERTH_JOB_ID % 100))"))
	}
	for job := range uint64(jobs) {
		job++
		assert.Equal(t, cluster.Exit{Code: int(job+1) % 100}, r.ended(job+1).Exit)
	}
	assert.Len(t, r.read("runs"), jobs)
}

func BenchmarkTasks(b *testing.B) {
	r := newRig(b)
	r.with(func() { r.orders.HeartbeatEvery = model.Duration(10 * time.Second) })
	r.startAgent()
	const batch = 500
	job := uint64(0)
	for b.Loop() {
		tasks := make([]nodelink.Task, batch)
		for i := range tasks {
			job++
			tasks[i] = nodelink.Task{ID: taskID(job), Command: []string{"true"}}
		}
		r.place(tasks...)
		r.await("all have ended", func() bool { return len(r.orders.Tasks) == 0 })
	}
	b.ReportMetric(float64(job)/b.Elapsed().Seconds(), "tasks/s")
}
