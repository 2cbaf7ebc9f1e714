package cluster

import (
	"errors"
	"fmt"

	"github.com/berth-scheduler/berth/pkg/model"
)

// JobSubmitted adds a job. Its spec has its queue, budget and contract filled in.
type JobSubmitted struct {
	Job  JobID          `json:"job"`
	Spec *model.JobSpec `json:"spec"`
	// Policy is the one that the budget belongs to.
	Policy string `json:"policy,omitempty"`
}

func (e *JobSubmitted) apply(s *State, by string) error {
	if e.Job != s.NextJob() || e.Spec == nil {
		return fmt.Errorf("job %s has no spec, or is not the next, %s", e.Job, s.NextJob())
	}
	j := s.Draft(by, e.Spec, e.Policy, s.Now)
	if e.Spec.Budget != "" && (j.Account == nil || j.Account.Budget == nil || !j.Account.Budget.Leaf()) {
		return fmt.Errorf("policy %q has no leaf %q", e.Policy, e.Spec.Budget)
	}
	s.lastJob = j.ID
	s.Jobs.Set(j.ID, j)
	s.shapes[j.Shape.key] = j.Shape
	j.Shape.jobs++
	j.Account.update(func(a *Account) { a.LiveJobs++ })
	s.pending.put(j.PendingDeadline(), j, true)
	s.enqueue(j)
	return nil
}

// JobWaiting notes why a new job did not start at once. It changes no state:
// the reason that users see is worked out when they ask, so it is never stale.
type JobWaiting struct {
	Job    JobID        `json:"job"`
	Reason model.Reason `json:"reason"`
}

func (e *JobWaiting) apply(s *State, _ string) error {
	_, err := s.waitingJob(e.Job)
	return err
}

// JobFinished ends a job that holds no devices.
type JobFinished struct {
	Job    JobID          `json:"job"`
	State  model.JobState `json:"state"`
	Reason *model.Reason  `json:"reason,omitempty"`
}

func (e *JobFinished) apply(s *State, _ string) error {
	j := s.Job(e.Job)
	if j == nil || j.State.Finished() || j.Live() != nil || !e.State.Finished() {
		return fmt.Errorf("job %s cannot become %s", e.Job, e.State)
	}
	if j.State == model.Queued {
		s.stopWaiting(j)
	}
	j.State, j.Reason, j.Finished = e.State, e.Reason, s.Now
	j.Account.update(func(a *Account) { a.LiveJobs-- })
	if j.Shape.jobs--; j.Shape.jobs == 0 {
		delete(s.shapes, j.Shape.key)
	}
	s.unarchived = append(s.unarchived, finishedJob{j.ID, s.Round})
	return nil
}

// JobRequeued puts a job back in line after an attempt that was preempted or lost.
type JobRequeued struct {
	Job JobID `json:"job"`
}

func (e *JobRequeued) apply(s *State, _ string) error {
	j := s.Job(e.Job)
	if j == nil || j.State != model.Stopping || j.Live() != nil {
		return errors.New("the job has no attempt that just ended")
	}
	j.State, j.WaitingSince, j.Resumed = model.Queued, s.Now, j.Account != nil
	s.enqueue(j)
	return nil
}

func (s *State) waitingJob(id JobID) (*Job, error) {
	j := s.Job(id)
	if j == nil || j.State != model.Queued {
		return nil, fmt.Errorf("job %s is not waiting", id)
	}
	return j, nil
}

// stopWaiting gives up everything that a waiting job has.
func (s *State) stopWaiting(j *Job) {
	s.releaseHold(j)
	s.releaseClaim(j)
	s.forgetEarmark(j)
	s.dequeue(j)
	s.pending.put(j.PendingDeadline(), j, false)
}
