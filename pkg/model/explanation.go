package model

import "time"

// Explanation answers "why is my job waiting?", and "what would happen?" for a dry run.
type Explanation struct {
	// Job is empty in a dry run.
	Job           string   `json:"job,omitempty"`
	State         JobState `json:"state"`
	WaitedSeconds float64  `json:"waited_s"`
	Reason        *Reason  `json:"reason"`
	// Selection is what runs or ran, or in a dry run what would start now.
	Selection *Selection `json:"selection"`
	// Preferences is filled while the job waits, and in a dry run.
	Preferences []PreferenceFit `json:"preferences"`
	// Position is the job's place in its own line, from 1: its budget, or its queue if it has none.
	Position int       `json:"position,omitempty"`
	Standing *Standing `json:"standing,omitempty"`
	// HeldNodes are kept for this job, so that later ones cannot starve it.
	HeldNodes []string `json:"held_nodes,omitempty"`
	// EstimatedStart is null when there is no basis for one. EstimateBasis says what it rests on.
	EstimatedStart *time.Time `json:"estimated_start"`
	EstimateBasis  string     `json:"estimate_basis,omitempty"`
}

// Standing is how a job's budget ranks among the leaves of its policy.
type Standing struct {
	Budget string `json:"budget"`
	// Rank counts from 1, for the budget that is served first, up to Of.
	Rank  int     `json:"rank"`
	Of    int     `json:"of"`
	Ratio float64 `json:"ratio"`
}

// PreferenceFit says how the cluster's nodes stand against one preference.
type PreferenceFit struct {
	Preference   int    `json:"preference"`
	InstanceType string `json:"instance_type"`
	Count        int    `json:"count"`
	// Needs describes the request in words.
	Needs string `json:"needs"`
	// Reason is null when the preference fits now.
	Reason *Reason `json:"reason"`
	// Nodes is the size of the cluster. Counts add up to it.
	Nodes  int         `json:"nodes"`
	Counts []NodeCount `json:"counts"`
}

// NodeCount is the number of nodes that one verdict applies to.
type NodeCount struct {
	// Verdict is a stable code, such as "instance_type", "free_gpus" or "fits".
	Verdict string `json:"verdict"`
	Nodes   int    `json:"nodes"`
	// Message completes a sentence that begins with the number of nodes.
	Message string `json:"message"`
}
