//go:build gpu

package test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/events"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
	"github.com/berth-scheduler/berth/test/internal/standin"
)

// These tests use the machine's real cards, which must be free, and so run one at a time. What NVIDIA leaves open they log.

// startRealNode leaves only one card free, so that shares meet there.
func startRealNode(t *testing.T) *gpuNode {
	t.Helper()
	g := newGPUNode(t, nil, "poll_interval: 500ms, telemetry_interval: 500ms")
	g.env = []string{"PATH=" + filepath.Dir(standin.Client(t)) + ":" + os.Getenv("PATH")}
	node := g.start().node()
	require.Positive(t, node.GPUs, "there is no GPU: %s", node.NoDriver)
	require.Empty(t, node.Faults)
	require.Empty(t, node.NoSharing)
	t.Cleanup(func() {
		g.work.Touch("done")
		// The agent stops each daemon once its tasks have gone.
		harness.Eventually(t, "no daemon is left", func() bool {
			records, _ := filepath.Glob(g.dataDir + "/mps/*/pid")
			return len(records) == 0
		})
	})
	if node.GPUs > 1 {
		g.Await(g.submit("await done", "--gpus", strconv.Itoa(node.GPUs-1)), model.Running)
	}
	return g
}

// control sends a command to the daemon that a process is a client of.
func control(t *testing.T, client int, credential *syscall.Credential, format string, args ...any) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "nvidia-cuda-mps-control")
	command.Stdin, command.SysProcAttr = strings.NewReader(fmt.Sprintf(format, args...)+"\n"), &syscall.SysProcAttr{Credential: credential}
	for variable := range strings.SplitSeq(readFile(t, fmt.Sprintf("/proc/%d/environ", client)), "\x00") {
		if strings.HasPrefix(variable, "CUDA_MPS_PIPE_DIRECTORY=") {
			command.Env = []string{variable}
		}
	}
	require.NotEmpty(t, command.Env, "process %d has no pipe directory", client)
	output, _ := command.CombinedOutput()
	return string(bytes.TrimSpace(output))
}

func TestHardwarePassesTheDoctor(t *testing.T) {
	said, status := doctor(t, nil)
	t.Log(said)
	assert.Zero(t, status)
	assert.Regexp(t, "^ok", said["shared task"])
}

func TestHardwareMeasuresAWholeCard(t *testing.T) {
	g := startRealNode(t)
	job := g.submit("exec cuda-client 1024 done", "--gpus", "1")
	use := g.awaitUse(job, "its memory is seen", func(use *model.GPUUse) bool { return use.PeakMemory != nil && *use.PeakMemory >= 1024 })
	t.Logf("a context takes %s of a whole card", *use.PeakMemory-1024)
	for _, card := range g.awaitPolls(1).GPUs {
		assert.NotNil(t, card.UtilizationPercent)
		assert.NotNil(t, card.TemperatureCelsius)
	}
}

func TestHardwareAnswersAsMPSIsExpectedTo(t *testing.T) {
	g := startRealNode(t)
	job, pid := g.share("a")
	server := control(t, pid, nil, "get_server_list")
	assert.Contains(t, strings.Fields(control(t, pid, nil, "get_client_list %s", server)), strconv.Itoa(pid))
	t.Logf("get_server_status: %q", control(t, pid, nil, "get_server_status %s", server))
	refusal := control(t, pid, nil, "terminate_client %s %d", server, os.Getpid())
	t.Logf("terminate_client, for a process that is no client: %q", refusal)
	assert.NotEqual(t, "0", refusal)
	if os.Geteuid() == 0 {
		t.Logf("get_server_list, from another user: %q", control(t, pid, &syscall.Credential{Uid: 65534, Gid: 65534}, "get_server_list"))
	}
	g.awaitMeasurement("NVML shows the client's own memory", func(m events.Measurement) bool {
		for _, task := range m.Tasks {
			if task.Job == job && task.MemoryUsedMiB != nil && *task.MemoryUsedMiB >= 1024 {
				t.Logf("a client takes %d MiB beyond its own, and the server %d MiB", *task.MemoryUsedMiB-1024, *m.GPUs[task.GPU].MemoryUsedMiB-*task.MemoryUsedMiB)
				return true
			}
		}
		return false
	})
	g.awaitPolls(5)
	g.requireUndisturbed(job)
}

func TestHardwareKeepsLimitsAndSparesTheNeighbour(t *testing.T) {
	g := startRealNode(t)
	neighbour := g.submit("exec cuda-client 256 +neighbour more 256", "--gpu-memory", "2GiB")
	g.pid("neighbour")
	one := g.Await(g.submit("exec cuda-client 3072", "--gpu-memory", "2GiB"), model.Failed)
	assert.Equal(t, "cuMemAlloc_v2: error 2", g.Must("logs", one.ID))
	two := g.Await(g.submit("cuda-client 1100 done & cuda-client 1100 done & wait", "--gpu-memory", "2GiB"), model.Failed)
	assert.Equal(t, model.ReasonGPUMemoryExceeded, two.Reason.Code)
	raised := g.Await(g.submit("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0=8192M cuda-client 3072 done", "--gpu-memory", "2GiB"), model.Failed)
	t.Logf("a client that raises its own limit ends with %s", raised.Reason.Code)
	g.work.Touch("more")
	assert.Len(t, g.Await(neighbour, model.Succeeded).Attempts, 1)
}

func TestHardwareRecoversFromAKilledClient(t *testing.T) {
	g := startRealNode(t)
	neighbour := g.submit("exec cuda-client 256 +neighbour more 256", "--gpu-memory", "2GiB")
	g.pid("neighbour")
	_, pid := g.share("a")
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	g.awaitPolls(5)
	g.work.Touch("more")
	t.Logf("its neighbour took %d attempts", len(g.Await(neighbour, model.Succeeded).Attempts))
}

func TestHardwareRecoversFromAKilledDaemon(t *testing.T) {
	g := startRealNode(t)
	job, _ := g.share("a")
	records, err := filepath.Glob(g.dataDir + "/mps/*/pid")
	require.NoError(t, err)
	require.Len(t, records, 1)
	daemon, err := strconv.Atoi(readFile(t, records[0]))
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(daemon, syscall.SIGKILL))
	g.requireLost(job, model.ReasonSharingFailed, "MPS")
	g.pid("a2")
}

func TestHardwareSharesWithAContainer(t *testing.T) {
	image := os.Getenv("BERTH_TEST_CUDA_IMAGE")
	if image == "" {
		t.Skip("set BERTH_TEST_CUDA_IMAGE to a local image whose glibc is no older than this machine's")
	}
	g := startRealNode(t)
	g.share("host")
	for _, private := range []bool{false, true} {
		g.agent.Stop()
		config := strings.Replace(readFile(t, g.config), "no_limits: true}", fmt.Sprintf("no_limits: true, containers: {private_ipc: %t}}", private), 1)
		plain := g.config
		g.config = harness.WriteFile(t, "agent.yaml", config)
		g.start().config = plain
		job := g.Submit("--image", image, "--pull", "never", "--container-user", "1000", "--mount", standin.Client(t)+":/cuda-client:ro",
			"--gpu-memory", "2GiB", "--cpus", "0.5", "--", "/cuda-client", "256", "3072")
		output := g.Must("logs", g.Await(job, model.Failed).ID)
		if t.Logf("with private_ipc %t a container that goes over its limit says %q", private, output); !private {
			assert.Contains(t, output, "cuMemAlloc_v2: error 2")
		}
	}
}
