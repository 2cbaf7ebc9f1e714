package cluster

import (
	"fmt"

	"github.com/berth-scheduler/berth/pkg/model"
)

// CopyCreated queues one more copy of a service's current revision.
type CopyCreated struct {
	Job     JobID  `json:"job"`
	Service string `json:"service"`
	Zone    string `json:"zone,omitempty"`
}

func (e *CopyCreated) apply(s *State, _ string) error {
	v := s.Service(e.Service)
	if v == nil || e.Job != s.NextJob() {
		return fmt.Errorf("there is no service %q, or job %s is not the next", e.Service, e.Job)
	}
	if err := s.CanRun(v.Current()); err != nil {
		return err
	}
	j := s.DraftCopy(v, e.Zone, s.Now)
	s.lastJob, v.Copies = j.ID, append(v.Copies, j)
	s.add(j)
	s.release(j)
	s.touch(v)
	return nil
}

// changeCopy refuses a job that is not a copy in one of the states.
func (s *State) changeCopy(id JobID, change func(*Job, *Copy), states ...model.JobState) error {
	for _, state := range states {
		if j := s.Job(id); j != nil && j.Copy != nil && j.State == state && j.Copy.Drain == nil {
			change(j, j.Copy)
			s.touch(j.Copy.Service)
			return nil
		}
	}
	return fmt.Errorf("job %s is not a copy that is %v, or is draining", id, states)
}

// CopyProbed is a change in whether a copy is ready, or in why it is not.
type CopyProbed struct {
	Job    JobID  `json:"job"`
	Ready  bool   `json:"ready,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Changed is set unless only the detail is new.
	Changed bool `json:"changed,omitempty"`
	Attempt int  `json:"attempt"`
}

func (e *CopyProbed) apply(s *State, _ string) error {
	return s.changeCopy(e.Job, func(_ *Job, c *Copy) {
		if c.Unready = e.Detail; e.Ready {
			c.ReadySince, c.Served, c.Revision.Served = s.Now, true, true
		} else {
			c.withdraw(s.Now)
		}
	}, model.Running)
}

// CopyDraining takes a copy out of the gateways' routes for good. It is stopped once they have done with it, or at Until.
type CopyDraining struct {
	Job     JobID  `json:"job"`
	Attempt int    `json:"attempt"`
	Until   Time   `json:"until"`
	Why     string `json:"why"`
}

func (e *CopyDraining) apply(s *State, _ string) error {
	return s.changeCopy(e.Job, func(j *Job, c *Copy) {
		c.withdraw(s.Now)
		c.Drain, s.DrainingCopies = &Drain{Round: s.Round, Until: e.Until, Why: e.Why}, append(s.DrainingCopies, j)
	}, model.Running)
}

// CopyDelayed follows the requeueing of a copy that has exited. It is placed again at once, so that no job takes its devices, and starts after a backoff.
type CopyDelayed struct {
	Job      JobID `json:"job"`
	Attempt  int   `json:"attempt"`
	Until    Time  `json:"until"`
	Failures int   `json:"failures"`
}

func (e *CopyDelayed) apply(s *State, _ string) error {
	return s.changeCopy(e.Job, func(j *Job, c *Copy) {
		c.StartAfter, c.Failures, c.Steady = e.Until, e.Failures, false
		s.DelayedCopies = append(without(s.DelayedCopies, j), j)
	}, model.Queued)
}

// CopyReleased ends a copy's backoff.
type CopyReleased struct {
	Job JobID `json:"job"`
}

func (e *CopyReleased) apply(s *State, _ string) error {
	return s.changeCopy(e.Job, func(j *Job, c *Copy) { c.StartAfter, s.DelayedCopies = 0, without(s.DelayedCopies, j) }, model.Queued, model.Starting)
}
