package fit

import (
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Survey is how every node of the cluster stands against one option.
type Survey struct {
	Option *cluster.Option
	// Counts add up to the number of nodes.
	Counts [Verdicts]int
	// Suitable, Fitting and Reserved are the most nodes that one zone of one pool has: whose
	// hardware suits, that fit now, and that would fit but for holds and claims.
	Suitable, Fitting, Reserved int
	// Largest has the most of each amount that any node of the right type and model has.
	Largest model.Hardware
	// Need is that on the first suitable hardware, and NeedGPUs the same in GPUs.
	Need     cluster.Need
	NeedGPUs model.Milli
	// Free adds up what the suitable nodes that are open to it have left, and Most is the most on one.
	Free, Most Amounts
	// Handicapped has a node for each verdict that a node's condition has caused.
	Handicapped [Verdicts]*cluster.Node
	// HeldFor is the first job whose hold keeps this one out.
	HeldFor *cluster.Job
}

// Amounts are GPUs, CPUs and memory. As a maximum, GPUs counts what one task could use.
type Amounts struct {
	GPUs, CPUs model.Milli
	Memory     model.Size
}

// Take surveys the cluster with the tests that Place uses.
func Take(s *cluster.State, o *cluster.Option, gate Gate) *Survey {
	v := &Survey{Option: o}
	type tally struct {
		domain                      int
		suitable, fitting, reserved int
	}
	var zones []tally
	for _, g := range s.Groups {
		need, verdict := Serves(o, s.Queues[o.Queue], g)
		if verdict > Incompatible {
			v.Largest.GPUs, v.Largest.GPUMemory = max(v.Largest.GPUs, g.GPUs), max(v.Largest.GPUMemory, g.GPUMemory)
			v.Largest.CPUs, v.Largest.Memory = max(v.Largest.CPUs, g.CPUs), max(v.Largest.Memory, g.Memory)
		}
		if verdict != Fits {
			if v.Counts[verdict] += len(g.Nodes); verdict >= NoContainers && v.Handicapped[verdict] == nil {
				v.Handicapped[verdict] = g.Nodes[0]
			}
			continue
		}
		if zones == nil {
			v.Need, v.NeedGPUs = need, need.GPUsOn(&g.Hardware)
		}
		at := slices.IndexFunc(zones, func(t tally) bool { return t.domain == g.Domain })
		if at < 0 {
			at, zones = len(zones), append(zones, tally{domain: g.Domain})
		}
		zone := &zones[at]
		for _, n := range g.Nodes {
			verdict := v.count(n, need, gate)
			zone.suitable++
			if verdict >= Claimed {
				zone.reserved++
			}
			if verdict == Fits {
				zone.fitting++
			}
		}
		v.Suitable, v.Fitting, v.Reserved = max(v.Suitable, zone.suitable), max(v.Fitting, zone.fitting), max(v.Reserved, zone.reserved)
	}
	return v
}

func (v *Survey) count(n *cluster.Node, need cluster.Need, gate Gate) Verdict {
	verdict := judge(n, need, gate)
	v.Counts[verdict]++
	if verdict == Held && v.HeldFor == nil {
		v.HeldFor = n.HeldFor
	}
	if verdict < BusyGPUs {
		return verdict
	}
	v.Free.GPUs += n.Free.GPUs(&n.Hardware)
	v.Free.CPUs += n.Free.CPUs
	v.Free.Memory += n.Free.Memory
	v.Most.CPUs, v.Most.Memory = max(v.Most.CPUs, n.Free.CPUs), max(v.Most.Memory, n.Free.Memory)
	if whole := cluster.WholeCard(&n.Hardware); need.Share == whole {
		v.Most.GPUs = max(v.Most.GPUs, model.Milli(n.Free.CardsWith(whole))*model.One)
	} else if n.GPUs > 0 {
		v.Most.GPUs = max(v.Most.GPUs, model.Milli(slices.Max(n.Free.Cards)*cluster.Share(model.One)/whole))
	}
	return verdict
}
