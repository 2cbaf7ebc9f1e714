package model

import (
	"cmp"
	"maps"
)

const maxWeight = 1000 * One

// InstanceType holds facts about a type of node that its agents cannot know, or that are
// needed before one has joined. A type needs no such resource to be used.
type InstanceType struct {
	Name string `json:"name"`
	// Weight is what one GPU-hour on this type costs a budget, in GPU-hours. It is 1 by default.
	Weight *Milli `json:"weight,omitempty"`
	// Price is for one node and one hour. SpotPrice replaces it in a spot pool.
	Price     *Money `json:"price,omitempty"`
	SpotPrice *Money `json:"spot_price,omitempty"`

	// The hardware is as in a fleet. A managed pool needs it, to tell which jobs a new node could run.
	GPUs              int    `json:"gpus,omitempty"`
	GPUModel          string `json:"gpu_model,omitempty"`
	GPUMemory         Size   `json:"gpu_memory,omitempty"`
	ComputeCapability Milli  `json:"compute_capability,omitempty"`
	CPUs              Milli  `json:"cpus,omitempty"`
	Memory            Size   `json:"memory,omitempty"`
	Labels            Labels `json:"labels,omitempty"`
}

// Identity implements Resource.
func (t *InstanceType) Identity() (kind, name string) { return KindInstanceType, t.Name }

// Hardware returns that of a node of this type in a pool and a zone. It is false if the type describes none.
func (t *InstanceType) Hardware(pool, zone string) (Hardware, bool) {
	return Hardware{
		InstanceType: t.Name, Zone: zone, Pool: pool, GPUs: t.GPUs, GPUModel: t.GPUModel, GPUMemory: t.GPUMemory,
		ComputeCapability: cmp.Or(t.ComputeCapability, capabilityOf(t.GPUModel)), CPUs: t.CPUs, Memory: t.Memory, Labels: maps.Clone(t.Labels),
	}, t.CPUs > 0
}

// Validate implements Resource.
func (t *InstanceType) Validate() Problems {
	var ps Problems
	ps.checkDottedName("name", t.Name)
	if t.Weight != nil && (*t.Weight <= 0 || *t.Weight > maxWeight) {
		ps.Add("weight", "give a number from 0.001 to "+maxWeight.String(), "%s is out of range", t.Weight)
	}
	ps.checkMoney("price", t.Price)
	ps.checkMoney("spot_price", t.SpotPrice)
	if hardware, _ := t.Hardware("", ""); !hardware.Equal(&Hardware{InstanceType: t.Name}) {
		hardware.checkAmounts(&ps)
	}
	return ps
}
