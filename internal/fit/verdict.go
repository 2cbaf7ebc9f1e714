// Package fit decides which nodes and devices a request can have, and says why not.
package fit

import (
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Verdict is the first test that a node fails for a request, or Fits.
type Verdict int

// The verdicts, in the order of their tests. Those before Lost depend on the hardware alone.
const (
	OtherInstanceType Verdict = iota
	OtherGPUModel
	TooFewGPUs
	TooLittleGPUMemory
	TooFewCPUs
	TooLittleMemory
	Lost
	Draining
	BusyGPUs
	BusyCPUs
	BusyMemory
	Claimed
	Held
	Fits
	// Verdicts is their number.
	Verdicts
)

// Gate reports whether a node that is held for another job lets this need in. It is asked only about held nodes.
type Gate func(*cluster.Node, cluster.Need) bool

// Suits returns Fits if an idle node with this hardware could run a task of the option, and what the task would need.
func Suits(o *cluster.Option, h *model.Hardware) (cluster.Need, Verdict) {
	if o.InstanceType != "" && o.InstanceType != h.InstanceType {
		return cluster.Need{}, OtherInstanceType
	}
	if !o.AcceptsModel(h.GPUModel) {
		return cluster.Need{}, OtherGPUModel
	}
	switch need := o.NeedOn(h); {
	case need.Cards > h.GPUs:
		return need, TooFewGPUs
	case o.GPUMemory > h.GPUMemory:
		return need, TooLittleGPUMemory
	case need.CPUs > h.CPUs:
		return need, TooFewCPUs
	case need.Memory > h.Memory:
		return need, TooLittleMemory
	default:
		return need, Fits
	}
}

// judge tests a node whose hardware suits. Placing and explaining both go through it.
func judge(n *cluster.Node, need cluster.Need, gate Gate) Verdict {
	switch {
	case n.Lost:
		return Lost
	case n.Draining:
		return Draining
	case n.Available.Meets(need):
		if n.HeldFor != nil && !gate(n, need) {
			return Held
		}
		return Fits
	case n.Free.CardsWith(need.Share) < need.Cards:
		return BusyGPUs
	case n.Free.CPUs < need.CPUs:
		return BusyCPUs
	case n.Free.Memory < need.Memory:
		return BusyMemory
	}
	return Claimed
}

// Match is a group whose hardware suits an option, and what a task needs there.
type Match struct {
	Group *cluster.Group
	Need  cluster.Need
}

// Matches lists the groups that suit an option.
func Matches(s *cluster.State, o *cluster.Option) []Match {
	var matches []Match
	for _, g := range s.Groups {
		if need, verdict := Suits(o, &g.Hardware); verdict == Fits {
			matches = append(matches, Match{g, need})
		}
	}
	return matches
}

// LargestZone is the most matching nodes that one zone has, as counted by size.
func LargestZone(matches []Match, size func(*cluster.Group) int) int {
	largest := 0
	for _, m := range matches {
		inZone := 0
		for _, other := range matches {
			if other.Group.Zone == m.Group.Zone {
				inZone += size(other.Group)
			}
		}
		largest = max(largest, inZone)
	}
	return largest
}
