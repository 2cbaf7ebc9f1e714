//go:build linux

package runner

import (
	"context"
	"time"

	"github.com/berth-scheduler/berth/services/nodeagent/internal/cgroup"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/docker"
)

// CheckDocker says what the engine can do, or why it cannot be used. An empty address means DOCKER_HOST, else the standard socket.
func CheckDocker(ctx context.Context, address string) (docker.Facts, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return docker.Find(address).Facts(ctx)
}

// CheckCgroups returns the version of cgroups with which an agent started like this process would limit
// plain processes, or why it could not and what to do. It makes a group, starts a process in it, and removes it.
func CheckCgroups() (version int, err error) { return cgroup.Check() }
