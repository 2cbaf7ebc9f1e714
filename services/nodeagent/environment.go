//go:build linux

package nodeagent

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/pkg/model"
)

// inheritedVariables, and LC_*, are all that a task gets of the agent's environment, which may hold credentials.
var inheritedVariables = []string{"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "TZ", "TMPDIR", "LD_LIBRARY_PATH"}

// personalVariables are those of them that are wrong for another user.
var personalVariables = []string{"HOME", "USER", "LOGNAME", "SHELL", "TMPDIR"}

func baseEnvironment(environ []string) map[string]string {
	base := map[string]string{}
	for _, variable := range environ {
		if name, value, _ := strings.Cut(variable, "="); slices.Contains(inheritedVariables, name) || strings.HasPrefix(name, "LC_") {
			base[name] = value
		}
	}
	return base
}

// taskEnvironment lets the job's variables override the base and PyTorch's, and Berth's override all.
// The port variables are left for the supervisor to set.
func taskEnvironment(base map[string]string, node model.NodeSpec, task *nodelink.Task) (env map[string]string, portVariables []string) {
	devices := make([]string, len(task.Slot.GPUs))
	for i, index := range task.Slot.GPUs {
		devices[i] = strconv.Itoa(index)
	}
	torch, portVariables := torchEnvironment(node, task)
	if task.Copy != nil {
		// A task has one port, and a server that also used it to meet its workers would collide with itself.
		torch, portVariables = nil, []string{"PORT"}
	}
	env = map[string]string{}
	if task.Image == "" {
		// In a container the paths and names of the host mean nothing.
		maps.Copy(env, base)
	}
	if id := task.RunAs; id != nil && id.UID != int64(os.Geteuid()) {
		maps.DeleteFunc(env, func(name, _ string) bool { return slices.Contains(personalVariables, name) })
	}
	maps.Copy(env, torch)
	maps.Copy(env, task.Env)
	if task.Secrets != nil {
		for name, value := range task.Secrets.Env {
			env[name] = string(value)
		}
	}
	env["BERTH_JOB_ID"] = task.ID.Job.String()
	env["BERTH_ATTEMPT"] = strconv.Itoa(task.ID.Number)
	env["BERTH_NODE"] = node.Name
	env["BERTH_INSTANCE_TYPE"] = node.InstanceType
	env["BERTH_NODE_RANK"] = strconv.Itoa(task.ID.Rank)
	env["BERTH_NODE_COUNT"] = strconv.Itoa(task.Nodes)
	env["CUDA_VISIBLE_DEVICES"] = strings.Join(devices, ",")
	if index, isChild := task.ID.Job.Index(); isChild {
		env["BERTH_ARRAY_JOB_ID"] = task.ID.Job.Parent().String()
		env["BERTH_ARRAY_INDEX"] = strconv.Itoa(index)
		env["BERTH_ARRAY_SIZE"] = strconv.Itoa(task.ArraySize)
	}
	if c := task.Copy; c != nil {
		env["BERTH_SERVICE"], env["BERTH_REVISION"], env["BERTH_ZONE"] = c.Service, strconv.Itoa(c.Revision), node.Zone
	}
	return env, portVariables
}
