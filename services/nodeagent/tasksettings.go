package nodeagent

import (
	"path/filepath"

	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/docker"
)

// GPUDriver is a way to ask a Docker engine for cards.
type GPUDriver string

// TaskSettings say how tasks are run. The zero value has the defaults.
type TaskSettings struct {
	// MaxOutput is how much of each task's output a node keeps, 256 MiB by default. The oldest goes first.
	MaxOutput model.Size `json:"max_output,omitempty"`
	// NoLimits runs tasks without limits on their CPU and memory.
	NoLimits   bool              `json:"no_limits,omitempty"`
	Containers ContainerSettings `json:"containers,omitzero"`
}

// ContainerSettings say how tasks with an image are run.
type ContainerSettings struct {
	// Disabled keeps jobs with an image off the agent's nodes.
	Disabled bool `json:"disabled,omitempty"`
	// Engine is the Docker engine's address: by default DOCKER_HOST, else the standard socket.
	Engine string `json:"engine,omitempty"`
	// GPUDriver is how the engine is asked for cards: "nvidia", the default, or "cdi".
	GPUDriver GPUDriver `json:"gpu_driver,omitempty"`
	// SharedMemory is the size of /dev/shm for a job that gives none, by default half of the machine's memory.
	SharedMemory model.Size `json:"shared_memory,omitempty"`
	// PrivateIPC keeps a task that shares a card out of the host's IPC namespace, which older drivers' MPS needs.
	PrivateIPC bool `json:"private_ipc,omitempty"`
	// RegistryAuth is a file as docker login writes it, with the passwords for pulls.
	RegistryAuth string `json:"registry_auth,omitempty"`
}

// Validate returns every mistake in the settings.
func (s *TaskSettings) Validate() model.Problems {
	const maxSize = 1 << 20 * model.GiB
	var ps model.Problems
	c := &s.Containers
	if s.MaxOutput < 0 || s.MaxOutput > maxSize {
		ps.Add("max_output", "give a size such as 256MiB", "%s is out of range", s.MaxOutput)
	}
	if err := docker.Engine(c.Engine).Validate(); c.Engine != "" && err != nil {
		ps.Add("containers.engine", "give an address such as unix:///var/run/docker.sock", "%s", err)
	}
	if c.GPUDriver != "" && c.GPUDriver != docker.GPUDriverNVIDIA && c.GPUDriver != docker.GPUDriverCDI {
		ps.Add("containers.gpu_driver", "use nvidia or cdi", "%q is not a GPU driver", c.GPUDriver)
	}
	if c.SharedMemory < 0 || c.SharedMemory > maxSize {
		ps.Add("containers.shared_memory", "give a size such as 16GiB", "%s is out of range", c.SharedMemory)
	}
	if c.RegistryAuth != "" && !filepath.IsAbs(c.RegistryAuth) {
		ps.Add("containers.registry_auth", "give a path such as /etc/berth/registries.json", "%q is not an absolute path", c.RegistryAuth)
	}
	return ps
}
