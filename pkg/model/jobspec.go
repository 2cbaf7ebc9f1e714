package model

import "time"

// JobType tells training jobs from processing jobs.
type JobType string

// The job types.
const (
	Training   JobType = "training"
	Processing JobType = "processing"
)

// Defaults for what a job leaves out.
const (
	DefaultQueue = "default"
	DefaultGrace = Duration(30 * time.Second)
)

// JobSpec is a job as a user submits it. Pointer fields tell a zero from a value left out.
type JobSpec struct {
	// Kind is "Job" or empty.
	Kind string `json:"kind,omitempty"`
	// Name is free text, and need not be unique.
	Name string `json:"name,omitempty"`
	// Type is Training by default.
	Type JobType `json:"type,omitempty"`

	// Command is the program and its arguments. It never meets a shell.
	Command []string          `json:"command,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	// Workdir is an absolute path on the node.
	Workdir string `json:"workdir,omitempty"`

	// Preferences are tried in order, and exactly one runs.
	Preferences []Preference `json:"preferences,omitempty"`
	// Resources are per node. Left out with preferences, they mean the whole node.
	Resources *Resources `json:"resources,omitempty"`
	// Count is the number of nodes: set it here or on every preference.
	Count *int `json:"count,omitempty"`

	Queue string `json:"queue,omitempty"`
	// Priority orders jobs inside one budget, or in a queue without a policy; higher goes first.
	Priority int `json:"priority,omitempty"`
	// MaxPending bounds the wait for the first attempt; 0s means start now or fail.
	MaxPending *Duration `json:"max_pending,omitempty"`

	// Budget is the path of the leaf budget that pays, as in language/olmo.
	Budget string `json:"budget,omitempty"`
	// Unbudgeted work costs nothing, and yields at once to any other.
	Unbudgeted bool `json:"unbudgeted,omitempty"`
	// MinRuntime is the contract: how long an attempt is safe from preemption.
	MinRuntime *Duration `json:"min_runtime,omitempty"`
	// Resume queues the job again after a preemption. It is true by default.
	Resume *bool `json:"resume,omitempty"`

	// Grace is the time from SIGTERM to SIGKILL.
	Grace *Duration `json:"grace,omitempty"`
	// Timeout stops an attempt that has run this long.
	Timeout *Duration `json:"timeout,omitempty"`
}

// Preference is one acceptable instance type and count.
type Preference struct {
	InstanceType string `json:"instance_type"`
	Count        *int   `json:"count,omitempty"`
	// Resources replace the job's, for this preference.
	Resources *Resources `json:"resources,omitempty"`
}

// Resources are what a task needs on its node.
type Resources struct {
	// GPUs is a whole number of cards, or a fraction of one.
	GPUs Milli `json:"gpus,omitempty"`
	// GPUMemory alone asks for a share of one card. With GPUs, it is the least for each card or share.
	GPUMemory Size `json:"gpu_memory,omitempty"`
	// GPUModels are the acceptable models, in no order.
	GPUModels []string `json:"gpu_models,omitempty"`
	// CPUs is 1 by default.
	CPUs   *Milli `json:"cpus,omitempty"`
	Memory Size   `json:"memory,omitempty"`
}
