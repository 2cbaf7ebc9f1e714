//go:build linux

package nodeagent

import (
	"maps"
	"path/filepath"
	"strconv"

	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/mps"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/runner"
)

// simulatedSpec gives a share of a simulated card the variables that a real one has. No daemon is behind them.
func (n *node) simulatedSpec(ordered *nodelink.Task) runner.Spec {
	spec := n.taskSpec(ordered)
	if ordered.Shared && len(ordered.Slot.GPUs) == 1 {
		pipe := filepath.Join(n.agent.dataDir, "nodes", n.spec.Name, "mps", strconv.Itoa(ordered.Slot.GPUs[0]))
		maps.Copy(spec.Env, mps.ClientEnvironment(pipe, ordered.Slot.Share.Memory(), ordered.GPUCompute))
	}
	return spec
}
