//go:build linux

package cgroup

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/model"
)

func TestLocate(t *testing.T) {
	const (
		unified = "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
		hybrid  = "31 1 0:27 /pod /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n32 1 0:28 / /cg/memory rw - cgroup cgroup rw,memory\n" +
			"33 1 0:29 / /cg/unified rw - cgroup2 cgroup2 rw\n"
	)
	service := parents{unified: true, memory: "/sys/fs/cgroup/berth.service", cpu: "/sys/fs/cgroup/berth.service"}
	for name, c := range map[string]struct {
		membership, mounts string
		want               parents
	}{
		"v2":                      {"0::/berth.service\n", unified, service},
		"v2, already in the leaf": {"0::/berth.service/berth-agent\n", unified, service},
		"hybrid":                  {"4:memory:/a\n2:cpu,cpuacct:/pod/b\n0::/c\n", hybrid, parents{memory: "/cg/memory/a", cpu: "/cg/cpu,cpuacct/b"}},
		"outside what is mounted": {"4:memory:/a\n2:cpu,cpuacct:/other\n0::/c\n", hybrid, parents{}},
		"outside the namespace":   {"0::/../other\n", unified, parents{}},
		"nothing mounted":         {"0::/\n", "", parents{}},
	} {
		found, err := locate(c.membership, c.mounts)
		assert.Equal(t, c.want, found, name)
		assert.Equal(t, c.want == parents{}, err != nil, name)
	}
}

// fakeV2 is a plain directory with the files of a v2 group. It shows what is written, not what a kernel makes of it.
func fakeV2(t *testing.T, files map[string]string) string {
	original := makeGroup
	t.Cleanup(func() { makeGroup = original })
	makeGroup = func(dir string) error {
		require.NoError(t, os.Mkdir(dir, 0o700))
		for _, name := range []string{"cgroup.procs", "cgroup.subtree_control", "memory.max", "memory.swap.max", "cpu.max"} {
			put(t, dir, name, "")
		}
		return nil
	}
	dir := filepath.Join(t.TempDir(), "berth.scope")
	require.NoError(t, makeGroup(dir))
	for name, content := range files {
		put(t, dir, name, content)
	}
	return dir
}

func put(t *testing.T, dir, name, content string) {
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

func get(dir, name string) string { return strings.Join(words(dir, name), " ") }

func TestOnV2TheAgentMovesAsideOrSaysWhatIsInTheWay(t *testing.T) {
	self := strconv.Itoa(os.Getpid())
	dir := fakeV2(t, map[string]string{"cgroup.controllers": "cpuset memory", "cgroup.type": "domain", "cgroup.procs": self + "\n1\n"})
	assert.ErrorContains(t, delegate(dir), "lacks the cpu or the memory controller")
	put(t, dir, "cgroup.controllers", "cpu memory")
	assert.ErrorContains(t, delegate(dir), "has other processes")
	assert.NoDirExists(t, filepath.Join(dir, agentLeaf))
	put(t, dir, "cgroup.procs", self)
	service := filepath.Join(filepath.Dir(dir), "berth.service")
	require.NoError(t, os.Symlink(dir, service))
	assert.ErrorContains(t, delegate(service), "systemd could not restart berth.service")
	require.NoError(t, delegate(dir))
	assert.Equal(t, []string{self, "+cpu +memory"}, []string{get(dir, agentLeaf+"/cgroup.procs"), get(dir, "cgroup.subtree_control")})
}

func TestOnV2LimitsAreWrittenAndOnlyACleanGroupIsReused(t *testing.T) {
	dir := fakeV2(t, nil)
	pool, limits := newPool(parents{unified: true, memory: dir, cpu: dir}, "owner"), Limits{CPUs: 2500, Memory: model.GiB}
	take := func(limits Limits) *Group {
		g, err := pool.Take(limits)
		require.NoError(t, err)
		return g
	}
	g := take(limits)
	assert.Equal(t, []string{"1073741824", "0", "250000 100000"},
		[]string{get(g.memoryDir(), "memory.max"), get(g.memoryDir(), "memory.swap.max"), get(g.memoryDir(), "cpu.max")})
	pool.Release(g)
	other := take(Limits{CPUs: 1})
	assert.Equal(t, []string{"", "1000 100000"}, []string{get(other.memoryDir(), "memory.max"), get(other.memoryDir(), "cpu.max")})
	require.Same(t, g, take(limits))

	put(t, g.memoryDir(), "memory.events", "oom 1\noom_kill 0\n")
	assert.False(t, g.RanOutOfMemory())
	put(t, g.memoryDir(), "memory.events", "oom 1\noom_kill 1\n")
	assert.True(t, g.RanOutOfMemory())
	pool.Release(g)
	next := take(limits)
	require.NotSame(t, g, next)
	put(t, next.memoryDir(), "memory.current", "100000000\n")
	pool.Release(next)
	assert.NotSame(t, next, take(limits))
}

func TestAProcessStartsInItsGroupAndIsThrottled(t *testing.T) {
	version, err := Check()
	if err != nil {
		t.Skipf("this host allows no limits: %v", err)
	}
	t.Logf("cgroup v%d", version)
	pool, err := Open(t.TempDir())
	require.NoError(t, err)
	g, err := pool.Take(Limits{CPUs: model.One / 20, Memory: 64 * model.MiB})
	require.NoError(t, err)
	const script = `grep -q "$0" /proc/self/cgroup || exit 1; until grep -q '^nr_throttled [1-9]' "$1"/cpu.stat; do [ $((n+=1)) -lt 5000 ] || exit 2; done`
	var pid int
	offFirstThread(func() {
		argv := []string{"sh", "-c", script, g.Name, filepath.Join(pool.parents.cpu, g.Name)}
		pid, err = g.ForkExec("/bin/sh", argv, &syscall.ProcAttr{Env: os.Environ(), Sys: &syscall.SysProcAttr{}})
	})
	require.NoError(t, err)
	var status syscall.WaitStatus
	_, err = syscall.Wait4(pid, &status, 0, nil)
	require.NoError(t, err)
	assert.Zero(t, status)
	pool.Release(g)
	assert.True(t, pool.Trim())
	assert.NoDirExists(t, g.memoryDir())
}

func TestACheckRemovesWhatAKilledOneLeft(t *testing.T) {
	if _, err := Check(); err != nil {
		t.Skipf("this host allows no limits: %v", err)
	}
	pool, err := Open(checkOwner)
	require.NoError(t, err)
	var dirs []string
	for range 2 {
		g, err := pool.Take(Limits{Memory: model.GiB})
		require.NoError(t, err)
		t.Cleanup(func() { _ = g.remove() })
		dirs = append(dirs, g.memoryDir())
	}
	old := time.Now().Add(-time.Hour)
	require.NoError(t, os.Chtimes(dirs[0], old, old))
	_, err = Check()
	require.NoError(t, err)
	assert.NoDirExists(t, dirs[0])
	assert.DirExists(t, dirs[1])
}
