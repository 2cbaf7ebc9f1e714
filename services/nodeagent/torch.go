//go:build linux

package nodeagent

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/pkg/model"
)

// torchEnvironment tells PyTorch where the task stands in its gang. torchrun takes the default of each
// option from PET_<OPTION>; the plain names are for env://, Lightning and launch scripts.
//
// A job that sets one name of such a pair sets both. The port variables are those that are yet to get a free port.
func torchEnvironment(node model.NodeSpec, task *nodelink.Task) (env map[string]string, portVariables []string) {
	chosen := func(name, standard string) string { return cmp.Or(task.Env[name], task.Env["PET_"+name], standard) }
	address := task.MainAddress
	if task.ID.Rank == 0 {
		// The orders may be older than a change of address.
		address = node.Address
	}
	env = map[string]string{}
	for name, standard := range map[string]int{
		"NNODES": task.Nodes, "NODE_RANK": task.ID.Rank, "NPROC_PER_NODE": max(len(task.Slot.GPUs), 1), "MASTER_PORT": task.MainPort,
	} {
		env[name] = chosen(name, strconv.Itoa(standard))
		env["PET_"+name] = env[name]
	}
	address = strings.Trim(chosen("MASTER_ADDR", address), "[]")
	env["MASTER_ADDR"], env["PET_MASTER_ADDR"] = address, address
	if strings.Contains(address, ":") {
		// torchrun appends a colon and the port.
		env["PET_MASTER_ADDR"] = "[" + address + "]"
	}
	// These suit env:// with one process to a node, and torchrun replaces them for its workers.
	// A lone task has neither, since many scripts take RANK to mean that torchrun started them.
	if task.Nodes > 1 {
		env["RANK"], env["WORLD_SIZE"] = strconv.Itoa(task.ID.Rank), strconv.Itoa(task.Nodes)
	}
	if task.ID.Rank == 0 && chosen("MASTER_PORT", "") == "" {
		portVariables = []string{"MASTER_PORT", "PET_MASTER_PORT"}
	}
	return env, portVariables
}
