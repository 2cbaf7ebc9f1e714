package model

import (
	"fmt"
	"time"
)

// Hardware is what a node has to give out.
type Hardware struct {
	InstanceType string `json:"instance_type"`
	Zone         string `json:"zone"`
	Pool         string `json:"pool"`
	GPUs         int    `json:"gpus"`
	GPUModel     string `json:"gpu_model"`
	// GPUMemory is the usable memory of each card.
	GPUMemory Size  `json:"gpu_memory"`
	CPUs      Milli `json:"cpus"`
	Memory    Size  `json:"memory"`
}

// NodeSpec is a node as its agent registers it.
type NodeSpec struct {
	Name string `json:"name"`
	Hardware
}

// NodeState says whether a node takes new work.
type NodeState string

// The node states.
const (
	NodeReady    NodeState = "ready"
	NodeDraining NodeState = "draining"
	NodeDrained  NodeState = "drained"
	NodeLost     NodeState = "lost"
)

// Node is a node and what is free on it.
type Node struct {
	NodeSpec
	State NodeState `json:"state"`
	// FreeGPUs adds idle cards and what is left of shared ones.
	FreeGPUs   Milli `json:"free_gpus"`
	FreeCPUs   Milli `json:"free_cpus"`
	FreeMemory Size  `json:"free_memory"`
	// Jobs have a task here.
	Jobs []string `json:"jobs"`
	// HeldFor is the waiting job that the node is kept for.
	HeldFor       string     `json:"held_for,omitempty"`
	DrainDeadline *time.Time `json:"drain_deadline,omitempty"`
}

const maxGPUMemory = TiB

// Validate returns every mistake in the node's description.
func (n NodeSpec) Validate() Problems {
	var ps Problems
	ps.checkDottedName("name", n.Name)
	ps.checkDottedName("instance_type", n.InstanceType)
	ps.checkDottedName("zone", n.Zone)
	ps.checkName("pool", n.Pool)
	if n.GPUs < 0 || n.GPUs > maxGPUsPerNode {
		ps.Add("gpus", fmt.Sprintf("give a number from 0 to %d", maxGPUsPerNode), "%d is out of range", n.GPUs)
	}
	if n.GPUMemory < 0 || n.GPUMemory > maxGPUMemory {
		ps.Add("gpu_memory", "give the memory of one card, as in 80GiB", "%s is out of range", n.GPUMemory)
	}
	if n.CPUs <= 0 || n.CPUs > maxMilli {
		ps.Add("cpus", "give the node's CPUs, as in 64", "a node needs more than %s CPUs", n.CPUs)
	}
	ps.checkSize("memory", n.Memory)
	return ps
}
