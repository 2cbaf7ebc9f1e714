package model

import (
	"cmp"
	"fmt"
	"strconv"
)

// Defaults for what a fleet leaves out.
const (
	DefaultPool = "default"
	DefaultZone = "default"
)

const maxFleetNodes = 100_000

// Fleet describes nodes with simulated GPUs, for berth dev, berth agent and berth sim.
type Fleet struct {
	Name  string      `json:"name,omitempty"`
	Nodes []NodeGroup `json:"nodes"`
}

// NodeGroup is a number of identical nodes, named name-0, name-1 and so on.
type NodeGroup struct {
	Name string `json:"name"`
	// Count is 1 by default.
	Count *int `json:"count,omitempty"`
	// Hardware's instance type is the group's name by default.
	Hardware
}

// Identity implements Resource.
func (f *Fleet) Identity() (kind, name string) { return KindFleet, f.Name }

// Expand lists the nodes of a valid fleet, in order.
func (f *Fleet) Expand() []NodeSpec {
	var nodes []NodeSpec
	for _, group := range f.Nodes {
		for i := range group.size() {
			nodes = append(nodes, NodeSpec{Name: group.Name + "-" + strconv.Itoa(i), Hardware: group.hardware()})
		}
	}
	return nodes
}

func (g NodeGroup) size() int {
	if g.Count == nil {
		return 1
	}
	return *g.Count
}

func (g NodeGroup) hardware() Hardware {
	h := g.Hardware
	h.InstanceType = cmp.Or(h.InstanceType, g.Name)
	h.Zone = cmp.Or(h.Zone, DefaultZone)
	h.Pool = cmp.Or(h.Pool, DefaultPool)
	h.ComputeCapability = cmp.Or(h.ComputeCapability, capabilityOf(h.GPUModel))
	return h
}

// Validate implements Resource.
func (f *Fleet) Validate() Problems {
	var ps Problems
	seen := map[string]bool{}
	total := 0
	for i, group := range f.Nodes {
		field := fmt.Sprintf("nodes[%d]", i)
		ps = append(ps, NodeSpec{Name: group.Name, Hardware: group.hardware()}.Validate().Under(field)...)
		if seen[group.Name] {
			ps.Add(field+".name", "give each group a name of its own", "%q names an earlier group too", group.Name)
		}
		seen[group.Name] = true
		if size := group.size(); size < 0 || size > maxFleetNodes-total {
			ps.Add(field+".count", fmt.Sprintf("a fleet has from 0 to %d nodes in all", maxFleetNodes), "%d is out of range", size)
		} else {
			total += size
		}
	}
	return ps
}
