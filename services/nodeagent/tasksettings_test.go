//go:build linux

package nodeagent

import (
	"context"
	"sync"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/cgroup"
)

// startAgentWith is startAgent with settings.
func (r *rig) startAgentWith(settings TaskSettings) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	ready, result := make(chan struct{}), make(chan error, 1)
	config := Config{
		NATS: r.broker.Agent(), DataDir: r.dataDir, Nodes: []model.NodeSpec{testNode}, Tasks: settings, Log: zerolog.Nop(), Ready: func() { close(ready) },
	}
	go func() { result <- Run(ctx, config) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(r.t, <-result)
	})
	r.t.Cleanup(stop)
	receive(r.t, ready)
	return stop
}

func TestEveryMistakeInTheTaskSettingsIsNamed(t *testing.T) {
	settings := TaskSettings{MaxOutput: -1, Containers: ContainerSettings{Engine: "/run/docker.sock", GPUDriver: "amd", SharedMemory: -1, RegistryAuth: "auth.json"}}
	var paths []string
	for _, problem := range settings.Validate() {
		paths = append(paths, problem.Path)
	}
	assert.Equal(t, []string{"max_output", "containers.engine", "containers.gpu_driver", "containers.shared_memory", "containers.registry_auth"}, paths)
	assert.Empty(t, new(TaskSettings).Validate())
}

func TestANodeJoinsWithWhatItsSettingsTurnOff(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgentWith(TaskSettings{NoLimits: true, Containers: ContainerSettings{Disabled: true}})
	r.with(func() {
		assert.Contains(t, r.joins[0].Condition.NoLimits, "tasks.no_limits")
		assert.Contains(t, r.joins[0].Condition.NoContainers, "tasks.containers.disabled")
	})
	task := r.script(1, "dd if=/dev/zero of=/dev/null bs=64M count=1")
	task.Slot.Memory = 8 * model.MiB
	r.place(task)
	assert.Zero(t, r.ended(1).Exit)
}

func TestOnlyCPUsThatTheMachineHasAreLimited(t *testing.T) {
	container := &nodelink.Task{Image: "any", Slot: cluster.Slot{CPUs: model.One / 2, Memory: model.GiB}}
	for declared, want := range map[model.Milli]cgroup.Limits{
		model.One:        {CPUs: model.One / 2, Memory: model.GiB},
		4096 * model.One: {Memory: model.GiB},
	} {
		spec := testNode
		spec.CPUs = declared
		a := &agent{config: Config{Nodes: []model.NodeSpec{spec}}, log: zerolog.Nop()}
		a.nodes = map[string]*node{spec.Name: newNode(a, spec)}
		a.findLimits()
		assert.Equal(t, want, a.limits.of(container))
	}
}
