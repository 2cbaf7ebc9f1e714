package intake

import "github.com/berth-scheduler/berth/internal/cluster"

// Allow is what the operator lets jobs and services ask for. Each can give a user more than their own rights on a node.
type Allow struct {
	// Root lets in the tasks of users who have no uid, or that of root, and containers that choose their own user.
	Root bool `json:"root"`
	// Processes are tasks without an image.
	Processes  bool `json:"processes"`
	HostMounts bool `json:"host_mounts"`
	Privileged bool `json:"privileged"`
}

func (a Allow) denied() (denied cluster.Privileges) {
	unless := func(allowed bool, privilege cluster.Privileges) {
		if !allowed {
			denied |= privilege
		}
	}
	unless(a.Root, cluster.Root)
	unless(a.Processes, cluster.PlainProcesses)
	unless(a.HostMounts, cluster.HostMounts)
	unless(a.Privileged, cluster.PrivilegedContainers)
	return denied
}
