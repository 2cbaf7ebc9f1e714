package cluster

import (
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/pkg/model"
)

// JobHeld gives a waiting job a hold, or moves the one that it has.
type JobHeld struct {
	Job JobID `json:"job"`
	Hold
}

func (e *JobHeld) apply(s *State, _ string) error {
	j, err := s.waitingJob(e.Job)
	if err != nil {
		return err
	}
	if e.Option < 0 || e.Option >= len(j.Shape.Options) {
		return fmt.Errorf("job %s has no option %d", j.ID, e.Option)
	}
	for _, name := range e.Nodes {
		if n := s.Nodes[name]; n == nil || n.HeldFor != nil && n.HeldFor != j {
			return fmt.Errorf("node %q is unknown or held for another job", name)
		}
	}
	if j.Hold == nil {
		s.Holders = append(s.Holders, j)
	} else {
		s.markHeld(j.Hold, nil)
	}
	j.Hold = new(e.Hold)
	s.markHeld(j.Hold, j)
	return nil
}

// HoldReleased takes a hold from a job that still waits. Starting or finishing releases it too.
type HoldReleased struct {
	Job JobID `json:"job"`
}

func (e *HoldReleased) apply(s *State, _ string) error {
	j, err := s.waitingJob(e.Job)
	if err == nil {
		s.releaseHold(j)
	}
	return err
}

func (s *State) releaseHold(j *Job) {
	if j.Hold != nil {
		s.markHeld(j.Hold, nil)
		j.Hold, s.Holders = nil, without(s.Holders, j)
	}
}

func (s *State) markHeld(h *Hold, holder *Job) {
	for _, name := range h.Nodes {
		s.Nodes[name].HeldFor = holder
	}
}

// JobEarmarked keeps devices from lower-ranked jobs while the ledger names victims.
type JobEarmarked struct {
	Job JobID `json:"job"`
	Placement
	Rate  model.Milli `json:"rate,omitempty"`
	Until Time        `json:"until"`
}

func (e *JobEarmarked) apply(s *State, _ string) error {
	j, err := s.placeable(e.Job, &e.Placement)
	if err != nil {
		return err
	}
	s.forgetEarmark(j)
	s.lastEarmark++
	earmark := &Earmark{Serial: s.lastEarmark, Job: j, Until: e.Until}
	s.Earmarks = append(s.Earmarks, earmark)
	s.claim(j, &Claim{Placement: e.Placement, Rate: e.Rate, Earmark: earmark})
	return nil
}

// EarmarkLapsed gives up the devices of an earmark that no ledger has answered.
type EarmarkLapsed struct {
	Job JobID `json:"job"`
}

func (e *EarmarkLapsed) apply(s *State, _ string) error {
	j := s.Job(e.Job)
	if j == nil || j.Claim == nil || j.Claim.Earmark == nil {
		return fmt.Errorf("job %s has no earmark", e.Job)
	}
	j.Claim.Earmark.Lapsed = true
	s.releaseClaim(j)
	return nil
}

// JobClaimed gives a job devices that stopping attempts have yet to leave. The
// orders to its victims come just before, in the same round.
type JobClaimed struct {
	Job JobID `json:"job"`
	Placement
	Rate    model.Milli `json:"rate,omitempty"`
	Victims []AttemptID `json:"victims,omitempty"`
	Ready   Time        `json:"ready"`
}

func (e *JobClaimed) apply(s *State, _ string) error {
	j, err := s.placeable(e.Job, &e.Placement)
	if err != nil {
		return err
	}
	s.forgetEarmark(j)
	s.claim(j, &Claim{Placement: e.Placement, Rate: e.Rate, Victims: e.Victims, Ready: e.Ready})
	return nil
}

// ClaimReleased puts a job with a claim or an earmark back in line.
type ClaimReleased struct {
	Job JobID  `json:"job"`
	Why string `json:"why"`
}

func (e *ClaimReleased) apply(s *State, _ string) error {
	j, err := s.waitingJob(e.Job)
	if err == nil {
		s.releaseClaim(j)
		s.forgetEarmark(j)
	}
	return err
}

// LedgerSilent reports whether a lapsed earmark shows that no ledger is up.
func (s *State) LedgerSilent() bool { return len(s.Earmarks) > 0 && s.Earmarks[0].Lapsed }

// ClaimantsOn lists the jobs whose claim or earmark names the node.
func (s *State) ClaimantsOn(n *Node) []*Job {
	var jobs []*Job
	for _, j := range s.Claimants {
		if slices.ContainsFunc(j.Claim.Slots, func(slot Slot) bool { return slot.Node == n.Name }) {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func (s *State) claim(j *Job, c *Claim) {
	s.releaseClaim(j)
	s.dequeue(j)
	j.Claim, s.Claimants = c, append(s.Claimants, j)
	c.Draws = s.Draws(j, &c.Placement)
	s.countClaim(j, 1)
	if j.Parent != nil {
		s.leaveFront(j)
		s.refreshArray(j.Parent)
	}
}

// releaseClaim leaves the job in its line.
func (s *State) releaseClaim(j *Job) {
	if j.Claim != nil {
		s.countClaim(j, -1)
		j.Claim, s.Claimants = nil, without(s.Claimants, j)
		s.enqueue(j)
	}
}

func (s *State) countClaim(j *Job, sign int) {
	for i := range j.Claim.Slots {
		slot := &j.Claim.Slots[i]
		n := s.Nodes[slot.Node]
		n.Settled.add(slot, int64(-sign))
		if j.Claim.Earmark != nil {
			n.Earmarks += sign
		}
		n.refresh()
	}
	j.Claim.Draws.count(0, int64(sign))
	j.Account.update(func(a *Account) { a.promised += Cost(model.Milli(sign)*j.Claim.Rate, j.Contract) })
}

func (s *State) forgetEarmark(j *Job) {
	s.Earmarks = slices.DeleteFunc(s.Earmarks, func(e *Earmark) bool { return e.Job == j })
}
