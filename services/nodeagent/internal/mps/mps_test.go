//go:build linux

package mps

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestServersThatComeAndGo(t *testing.T) {
	const exited = 1 << 30
	running := os.Getpid()
	for name, c := range map[string]struct {
		lists []map[int][]int
		want  string
	}{
		"one server":                  {[]map[int][]int{{}, {1: nil}, {1: {running}}, {1: nil}}, ""},
		"one for each user in turn":   {[]map[int][]int{{1: {exited}}, {2: {exited}}, {3: {exited}}, {4: {running}}}, ""},
		"gone under a running client": {[]map[int][]int{{1: {running}}, {}}, "died under its clients"},
		"never getting to a client":   {[]map[int][]int{{1: nil}, {}, {2: nil}, {3: nil}, {}}, "keeps dying"},
	} {
		var h history
		var err error
		for _, list := range c.lists {
			require.NoError(t, err, name)
			err = h.judgeServers(list)
		}
		if c.want == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, c.want, name)
		}
	}
}

func TestAServerHasOnlySoLongToStart(t *testing.T) {
	var h history
	require.NoError(t, h.judgeStates([]string{serverStarting}))
	require.NoError(t, h.judgeStates([]string{serverStarting}))
	h.startingSince = h.startingSince.Add(-serverStartLimit - time.Second)
	assert.ErrorContains(t, h.judgeStates([]string{serverStarting}), "has not started")
}

func TestTheLogIsKeptShortAndStillRead(t *testing.T) {
	d := NewDaemon("", "", t.TempDir(), time.Second)
	path := filepath.Join(d.dir, controlLog)
	require.NoError(t, os.WriteFile(path, []byte(strings.Repeat("Server 7 exited with status 0\n", maxLogBytes/20)), 0o600))
	require.NoError(t, d.readLog())
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Zero(t, info.Size())
	require.NoError(t, os.WriteFile(path, []byte("Server 8 exited with status 139\n"), 0o600))
	assert.ErrorContains(t, d.readLog(), "status 139")
}

func TestThePipeDirectoryIsOpenEmptyAndNobodyElses(t *testing.T) {
	root := filepath.Join(t.TempDir(), "root")
	pipe := PipeFor(root, "agent", "GPU-1")
	assert.NotEqual(t, pipe, PipeFor(root, "other", "GPU-1"))
	require.NoError(t, os.MkdirAll(filepath.Join(pipe, "control"), 0o700))
	require.NoError(t, preparePipe(pipe))
	assert.False(t, Serves(pipe))
	for _, dir := range []string{root, pipe} {
		info, err := os.Stat(dir)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o755), info.Mode().Perm())
	}
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(root, link))
	assert.ErrorContains(t, preparePipe(PipeFor(link, "agent", "GPU-1")), "is not a directory of the agent's user")
}

func TestStopSparesAProcessThatHasTheRecordedPID(t *testing.T) {
	other := exec.Command("sleep", "600")
	other.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	require.NoError(t, other.Start())
	defer func() { _, _ = other.Process.Kill(), other.Wait() }()
	d := NewDaemon("", t.TempDir(), t.TempDir(), time.Second)
	require.NoError(t, os.WriteFile(filepath.Join(d.dir, pidFile), []byte(strconv.Itoa(other.Process.Pid)), 0o600))
	require.NoError(t, d.Stop(t.Context()))
	assert.True(t, exists(other.Process.Pid))
	assert.False(t, d.Recorded())
}
