package cluster

import (
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/pkg/model"
)

// Use is what a task has made of its GPUs. Only agents that can read their cards report it.
type Use struct {
	// PeakMemory is the most that it has had on any one card. It is nil if that is unknown.
	PeakMemory *model.Size `json:"peak_memory,omitempty"`
	// Idle has its cards that have done no work for the cluster's gpu_idle_after, in order.
	Idle []IdleCard `json:"idle,omitempty"`
}

// IdleCard is a card that a task holds and does not use.
type IdleCard struct {
	GPU   int  `json:"gpu"`
	Since Time `json:"since"`
}

// Equal reports whether the two say the same. Either may be nil.
func (u *Use) Equal(other *Use) bool {
	if u == nil || other == nil {
		return u == other
	}
	samePeak := u.PeakMemory == other.PeakMemory || u.PeakMemory != nil && other.PeakMemory != nil && *u.PeakMemory == *other.PeakMemory
	return samePeak && slices.Equal(u.Idle, other.Idle)
}

// TaskMeasured replaces what is known of a task's use. Readings stay out of the log: only a new peak, or a card falling idle or waking, is told.
type TaskMeasured struct {
	Task TaskID `json:"task"`
	Use  Use    `json:"use"`
	At   Time   `json:"at"`
	// IdleChanged is set if other cards are idle than before.
	IdleChanged bool `json:"idle_changed,omitempty"`
}

func (e *TaskMeasured) apply(s *State, _ string) error {
	task := s.LiveTask(e.Task)
	if task == nil {
		return fmt.Errorf("task %s is not live", e.Task)
	}
	task.Use = new(e.Use)
	return nil
}

// IdleSince is when the last of the attempt's cards fell idle, or Never while any works.
func (a *Attempt) IdleSince() Time {
	since := Time(0)
	for _, task := range a.Tasks {
		if task.Ended != 0 || len(task.GPUs) == 0 {
			continue
		}
		if task.Use == nil || len(task.Use.Idle) < len(task.GPUs) {
			return Never
		}
		for _, card := range task.Use.Idle {
			since = max(since, card.Since)
		}
	}
	if since == 0 {
		return Never
	}
	return since
}

func (t *Task) describeUse() *model.GPUUse {
	if t.Use == nil {
		return nil
	}
	use := &model.GPUUse{DeclaredMemory: t.Share.Memory(), PeakMemory: t.Use.PeakMemory}
	for _, card := range t.Use.Idle {
		use.Idle = append(use.Idle, model.IdleGPU{GPU: card.GPU, Since: card.Since.UTC()})
	}
	return use
}
