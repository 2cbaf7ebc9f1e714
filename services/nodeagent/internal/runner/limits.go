//go:build linux

package runner

import (
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/cgroup"
)

// trimDelay is how long a task's cgroup waits for another task with the same limits.
const trimDelay = 2 * time.Second

// takeGroup leaves a task without limits out of any cgroup, which is the fastest way to start it.
func (s *supervisor) takeGroup(t *task) (err error) {
	if t.limits == (cgroup.Limits{}) {
		return nil
	}
	if s.groups == nil {
		if s.groups, err = cgroup.Open(s.dataDir); err != nil {
			return err
		}
	}
	if t.group, err = s.groups.Take(t.limits); err == nil {
		t.Group, s.grouped[t.group.Name] = t.group.Name, t
	}
	return err
}

func (s *supervisor) releaseGroup(t *task) {
	if t.group != nil {
		delete(s.grouped, t.group.Name)
		s.groups.Release(t.group)
		s.scheduleTrim()
	}
}

func (s *supervisor) scheduleTrim() {
	if !s.trimDue {
		s.trimDue = true
		s.after(trimDelay, func() {
			if s.trimDue = false; !s.groups.Trim() {
				s.scheduleTrim()
			}
		})
	}
}

// outOfMemory accounts for a process of the task that the kernel has killed. A task that
// succeeded without it, or that was being stopped for another reason, only gets a note.
func (s *supervisor) outOfMemory(t *task, exit *cluster.Exit) {
	detail := "it ran out of memory"
	if t.limits.Memory > 0 {
		detail = fmt.Sprintf("it ran out of memory, of which it may use %s", t.limits.Memory)
	}
	if exit.Code == 0 || exit.Stopped || t.Cause != "" {
		s.note(t.Key, "a process of the task was killed: "+detail)
		return
	}
	s.note(t.Key, "the task was stopped: "+detail)
	exit.Cause, exit.Detail = model.ReasonOutOfMemory, detail
}
