//go:build linux

package nodeagent

import (
	"time"

	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/runner"
)

// taskSpec is how to run an ordered task, but for what depends on real cards.
func (n *node) taskSpec(ordered *nodelink.Task) runner.Spec {
	spec := runner.Spec{Command: ordered.Command, Workdir: ordered.Workdir, Mounts: ordered.Mounts, Grace: time.Duration(ordered.Grace)}
	spec.Env, spec.PortVariables = taskEnvironment(n.agent.baseEnv, n.spec, ordered)
	return spec
}
