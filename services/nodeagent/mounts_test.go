//go:build linux

package nodeagent

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/pkg/model"
)

// ownHost gives an agent namespaces of its own, in which it is this user. Whoever runs the tests,
// the agent can then be root or not, and its host can be changed without touching the real one.
func ownHost(t testing.TB, user int) syscall.SysProcAttr {
	t.Helper()
	attributes := func(user int) *syscall.SysProcAttr {
		return &syscall.SysProcAttr{
			// Go makes every mount private when it unshares, which shows whether the system allows mounts.
			Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: os.Getegid(), Size: 1}},
		}
	}
	probe := exec.CommandContext(t.Context(), "true")
	probe.SysProcAttr = attributes(0)
	if err := probe.Run(); err != nil {
		t.Skipf("this system allows no mounts in a user namespace: %v", err)
	}
	return *attributes(user)
}

// asRootAndNot runs a test with each kind of agent. restart kills it and starts another.
func asRootAndNot(t *testing.T, test func(t *testing.T, r *rig, user int, restart func())) {
	for name, user := range map[string]int{"root": 0, "user": 1000} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host, r := ownHost(t, user), newRig(t)
			signal := r.agentProcessWith("", host)
			test(t, r, user, func() {
				signal(syscall.SIGKILL)
				signal = r.agentProcessWith("", host)
			})
			signal(syscall.SIGKILL)
		})
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.scratch, name) }

// prepare runs a script in the scratch directory, as the test.
func (r *rig) prepare(script string) {
	r.t.Helper()
	command := exec.CommandContext(r.t.Context(), "sh", "-ec", script)
	command.Dir = r.scratch
	output, err := command.CombinedOutput()
	require.NoError(r.t, err, "%s", output)
}

func (r *rig) mount(source, target string) model.Mount {
	return model.Mount{Source: r.path(source), Target: r.path(target)}
}

func readOnly(mount model.Mount) model.Mount {
	mount.ReadOnly = true
	return mount
}

func withMounts(task nodelink.Task, mounts ...model.Mount) nodelink.Task {
	task.Mounts = mounts
	return task
}

func TestOnlyItsTaskSeesAMount(t *testing.T) {
	t.Parallel()
	asRootAndNot(t, func(t *testing.T, r *rig, _ int, _ func()) {
		r.prepare(`mkdir -p data/out results in left right; echo set > data/file; echo conf > conf; : > seen; echo l > left/l; echo r > right/r`)
		r.place(withMounts(
			r.script(1, `cat in/file seen left/r right/l; touch in/new 2> /dev/null || echo refused; echo model > in/out/model; echo > ready; await go`),
			r.mount("results", "in/out"), readOnly(r.mount("data", "in")), r.mount("conf", "seen"), r.mount("left", "right"), r.mount("right", "left"),
		))
		r.read("ready")
		r.place(r.script(2, "ls in; cat seen; touch data/other"))
		assert.Equal(t, cluster.Exit{}, r.ended(2).Exit)
		assert.Empty(t, r.output(2))
		assert.NoFileExists(t, r.path("in/file"))

		r.touch("go")
		assert.Equal(t, cluster.Exit{}, r.ended(1).Exit)
		assert.Equal(t, "set\nconf\nr\nl\nrefused\n", r.output(1))
		assert.Equal(t, "model\n", r.read("results/model"))
		assert.NoFileExists(t, r.path("data/new"))
	})
}

func TestATaskWithMountsStartsLikeAnyOther(t *testing.T) {
	t.Parallel()
	asRootAndNot(t, func(t *testing.T, r *rig, user int, _ func()) {
		r.prepare(`mkdir -p tools/work opt; printf '#!/bin/sh\npwd; id -u; exit 9\n' > tools/tool; chmod +x tools/tool`)
		mount := r.mount("tools", "opt")
		r.place(nodelink.Task{
			ID: taskID(1), Command: []string{"tool"}, Workdir: r.path("opt/work"), Mounts: []model.Mount{mount},
			Env: map[string]string{"PATH": r.path("opt") + ":" + os.Getenv("PATH")},
		})
		end := r.ended(1)
		assert.Equal(t, cluster.Exit{Code: 9}, end.Exit)
		assert.Positive(t, end.Started)
		assert.Positive(t, end.Port)
		assert.Equal(t, r.path("opt/work")+"\n"+strconv.Itoa(user)+"\n", r.output(1))

		const inheritance = `grep -E '^(Sig(Ign|Blk)|Cap(Inh|Prm|Eff|Amb))' /proc/self/status; ls /proc/$$/fd; ulimit -n; env | cut -d= -f1 | sort; kill -USR1 $$`
		r.place(r.script(2, inheritance), withMounts(r.script(3, inheritance), mount))
		assert.Equal(t, "SIGUSR1", r.ended(2).Exit.Signal)
		assert.Equal(t, r.ended(2).Exit, r.ended(3).Exit)
		assert.Equal(t, r.output(2), r.output(3))
	})
}

func TestATaskWithMountsIsAdoptedAndStopped(t *testing.T) {
	t.Parallel()
	asRootAndNot(t, func(t *testing.T, r *rig, _ int, restart func()) {
		r.prepare("mkdir from to")
		mount := r.mount("from", "to")
		r.place(withMounts(r.script(1, escapees("")+`trap 'echo saved > to/state; exit 4' TERM; `+sleeper), mount))
		pids := r.escapees()
		r.read("ready")
		restart()
		r.stop(1, "cancelled")
		assert.Equal(t, cluster.Exit{Code: 4, Stopped: true}, r.ended(1).Exit)
		assert.Equal(t, "saved\n", r.read("from/state"))
		assertGone(t, pids...)

		// These stops meet their tasks at any stage of the start.
		for job := uint64(2); job < 12; job++ {
			r.place(withMounts(r.script(job, "exec sleep 600"), mount))
			if job%2 == 0 {
				r.ask(job, 0, 0)
			}
			r.stop(job, "cancelled")
			assert.Contains(t, []cluster.Exit{{Unstarted: true}, {Code: 143, Signal: "SIGTERM", Stopped: true}}, r.ended(job).Exit)
		}
	})
}

func TestATaskNeverRunsWithoutItsMounts(t *testing.T) {
	t.Parallel()
	asRootAndNot(t, func(t *testing.T, r *rig, _ int, _ func()) {
		r.prepare(`mkdir from to; : > file; ln -s / root; ln -s to alias; printf '\0\1' > from/garbage; chmod +x from/garbage`)
		good, touch := r.mount("from", "to"), []string{"touch", r.path("ran")}
		for i, c := range []struct {
			task  nodelink.Task
			code  int
			cause string
		}{
			{withMounts(nodelink.Task{Command: touch}, good, r.mount("none", "from")), 126, `/none" on "` + r.path("from") + `": the source does not exist`},
			{withMounts(nodelink.Task{Command: touch}, r.mount("from", "none")), 126, "the target does not exist"},
			{withMounts(nodelink.Task{Command: touch}, r.mount("from", "file")), 126, "the source is a directory, and the target is not"},
			{withMounts(nodelink.Task{Command: touch}, r.mount("file", "to")), 126, "the target is a directory, and the source is not"},
			{withMounts(nodelink.Task{Command: touch}, r.mount("from", "root")), 126, "the task would not see it"},
			{withMounts(nodelink.Task{Command: touch}, good, r.mount("to", "alias")), 126, "the task would not see it"},
			{withMounts(nodelink.Task{Command: touch}, model.Mount{Source: good.Source, Target: r.dataDir}), 126, "with the job's mounts in place"},
			{withMounts(nodelink.Task{Command: []string{r.path("to/none")}}, good), 127, "no such file"},
			{withMounts(nodelink.Task{Command: []string{r.path("to/garbage")}}, good), 126, "exec format error"},
		} {
			job := uint64(i + 1)
			c.task.ID = taskID(job)
			r.place(c.task)
			end := r.ended(job)
			assert.Equal(t, c.code, end.Exit.Code, c.cause)
			assert.Contains(t, end.Exit.StartError, c.cause)
			assert.Zero(t, end.Started)
			assert.Equal(t, "berth: "+end.Exit.StartError+"\n", r.output(job))
		}
		for _, name := range []string{"ran", "none", "from/nodes"} {
			_, err := os.Lstat(r.path(name))
			assert.ErrorIs(t, err, os.ErrNotExist)
		}
	})
}

func TestOnAHostWithSharedMountsNoneLeaksAndReadOnlyGoesAllTheWayDown(t *testing.T) {
	t.Parallel()
	host, r := ownHost(t, 0), newRig(t)
	r.prepare("mkdir -p data/disk in")
	disk := r.path("data/disk")
	signal := r.agentProcessWith(`mount --make-rshared / && mount -t tmpfs none "`+disk+`" && echo deep > "`+disk+`/file"`, host)
	r.place(withMounts(r.script(1, "cat in/disk/file; touch in/disk/new 2> /dev/null || echo refused; echo > ready; await go"), readOnly(r.mount("data", "in"))))
	r.read("ready")
	r.place(r.script(2, "ls in; touch data/disk/new go"))
	assert.Equal(t, cluster.Exit{}, r.ended(2).Exit)
	assert.Empty(t, r.output(2))
	r.ended(1)
	assert.Equal(t, "deep\nrefused\n", r.output(1))
	signal(syscall.SIGKILL)
}

func TestAHostThatForbidsNamespacesFailsOnlyTasksWithMounts(t *testing.T) {
	t.Parallel()
	host, r := ownHost(t, 0), newRig(t)
	// This limit belongs to the agent's user namespace.
	signal := r.agentProcessWith("echo 0 > /proc/sys/user/max_mnt_namespaces", host)
	r.place(withMounts(r.script(1, "echo > ran"), r.mount(".", ".")), r.script(2, "true"))
	assert.Equal(t, cluster.Exit{
		Code: 126, StartError: "node gpu.a does not allow mounts, which need a mount namespace, and so CAP_SYS_ADMIN: a limit in /proc/sys/user has been reached",
	}, r.ended(1).Exit)
	assert.Equal(t, cluster.Exit{}, r.ended(2).Exit)
	assert.NoFileExists(t, r.path("ran"))
	signal(syscall.SIGKILL)
}
