package test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
	"github.com/berth-scheduler/berth/test/internal/standin"
)

// doctor returns what berth agent doctor says of each thing, as "status: detail; fix", and its exit status.
func doctor(t *testing.T, env []string, flags ...string) (map[string]string, int) {
	t.Helper()
	result := harness.Run(t, append(env, "TMPDIR="+t.TempDir()), "", append([]string{"agent", "doctor", "-o", "json", "--data-dir", t.TempDir()}, flags...)...)
	var checks []struct{ Name, Status, Detail, Fix string }
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &checks), result.Stderr)
	said := map[string]string{}
	for _, check := range checks {
		said[check.Name] += check.Status + ": " + check.Detail + "; " + check.Fix + "\n"
	}
	return said, result.Status
}

func TestDoctorSaysWhatToFix(t *testing.T) {
	t.Parallel()
	card := func(state standin.State) func(*standin.Machine) { return func(m *standin.Machine) { m.Set(1, state) } }
	mps := func(mode string) func(*standin.Machine) { return func(m *standin.Machine) { m.SetMPS(mode) } }
	for name, c := range map[string]struct {
		set         func(*standin.Machine)
		check, says string
		status      int
	}{
		"a sound machine":         {mps(""), "shared task", "^ok: on GPU 0 it got 256MiB, was refused more", 0},
		"an old driver":           {(*standin.Machine).UseOldDriver, "nvml", "warning: it lacks nvmlDeviceGetMemoryInfo_v2.*upgrade the driver", 0},
		"a version mismatch":      {func(m *standin.Machine) { m.SetDriver(standin.State{"fail": standin.VersionMismatch}) }, "driver", "^failed: .*reboot", 1},
		"a lost card":             {card(standin.State{"fail": standin.GPUIsLost}), "gpu 1", "^failed: .*off the bus.*berth node resume", 1},
		"no fabric manager":       {card(standin.State{"fabric": 1}), "gpu 1", "^failed: .*nvidia-fabricmanager", 1},
		"limits are ignored":      {mps("no-limits"), "shared task", "^failed: .*limit of 2GiB was not kept", 1},
		"the server crashes":      {mps("crash-loop"), "shared task", "^failed: .*exited with status 1.*read the logs", 1},
		"clients cannot be ended": {mps("no-terminate"), "shared task", "^failed: .*cannot be stopped safely", 1},
	} {
		t.Run(name, func(t *testing.T) {
			m := standin.New(t, 2)
			m.Set(0, standin.State{"utilization": 0, "uuid": "GPU-" + filepath.Base(m.Dir)})
			c.set(m)
			config := harness.WriteFile(t, "agent.yaml", "{nats: 'nats://127.0.0.1:1', gpus: {timeout: 10s, mps_directory: "+m.Path("pipes")+"}}")
			said, status := doctor(t, m.Env(), "--config", config)
			assert.Regexp(t, c.says, said[c.check])
			assert.Equal(t, c.status, status, said)
			assert.Contains(t, said, "docker")
			assert.Contains(t, said, "cgroups")
			for _, pid := range append(m.Logged("daemon"), m.Logged("server")...) {
				assert.False(t, standin.Alive(pid))
			}
		})
	}
}

func TestDoctorLeavesCardsInUseAloneAndKnowsTheAgentsFaults(t *testing.T) {
	t.Parallel()
	m := standin.New(t, 2)
	for card, letter := range []string{"a", "b"} {
		// Other tests' tasks name the standard UUIDs.
		m.Set(card, standin.State{"utilization": 0, "uuid": "GPU-" + filepath.Base(m.Dir) + letter})
	}
	g := newGPUNode(t, m, brisk).start()
	m.RaiseXid(1, 79)
	g.awaitFaults(1)
	job := g.submit("echo yes >started; await done", "--gpus", "1")
	g.work.Await("started")
	said, status := doctor(t, m.Env(), "--config", g.config, "--data-dir", g.dataDir)
	assert.Regexp(t, "^skipped: every GPU is in use", said["shared task"])
	assert.Regexp(t, "^failed: .*Xid 79", said["gpu 1"])
	assert.Equal(t, 1, status)
	assert.Empty(t, m.Logged("daemon"))
	g.work.Touch("done")
	g.Await(job, model.Succeeded)

	text := harness.Run(t, m.Env(), "", "agent", "doctor", "--config", g.config, "--data-dir", g.dataDir).Stdout
	assert.True(t, strings.HasPrefix(text, "ok       driver       version 580.65.06\n"), text)
	assert.Regexp(t, `ok +shared task +on GPU 0`, text)
	assert.Regexp(t, `\n +fix: reset the card`, text)
}

func TestMistakesInGPUSettingsAreNamed(t *testing.T) {
	t.Parallel()
	config := harness.WriteFile(t, "agent.yaml", `
nats: nats://127.0.0.1:1
gpus: {poll_interval: 1ms, visible_devices: pci, mps_directory: pipes, mps_memory: 80GiB, xids: {fault: [109, 0], ignore: [109], fatal: [1]}}`)
	result := harness.Run(t, nil, "", "agent", "--config", config, "--data-dir", t.TempDir())
	assert.Equal(t, 2, result.Status)
	for _, path := range []string{"poll_interval", "visible_devices", "mps_directory", "mps_memory", "xids.fault[1]", "xids.ignore[0]", "xids.fatal"} {
		assert.Contains(t, result.Stderr, "gpus."+path+":")
	}
}
