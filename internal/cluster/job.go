package cluster

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/pkg/model"
)

// Job is a job from its acceptance until the ledger has archived it.
type Job struct {
	ID   JobID
	User string
	Spec *model.JobSpec
	Terms
	// Account pays for the job. It is nil for an unbudgeted job, and in a queue without a policy.
	Account *Account
	// unbudgeted repeats the spec's field, which searches would have to fetch from afar.
	unbudgeted bool

	State     model.JobState
	Submitted Time
	// WaitingSince is the submission, or the end of the last attempt.
	WaitingSince Time
	// Ran is how long its ended attempts held their devices.
	Ran      model.Duration
	Attempts []*Attempt
	Hold     *Hold
	Claim    *Claim

	Finished Time
	// Reason says why a finished job did not succeed.
	Reason *model.Reason
}

// Terms are all that decides whether a job of one line can start. When one job cannot, neither can another on the same terms.
type Terms struct {
	Shape    *Shape
	Priority int
	// Resumed is set for a budgeted job that has had an attempt.
	Resumed  bool
	Contract model.Duration
	Grace    model.Duration
	// Timeout is 0 when there is none.
	Timeout model.Duration
}

// Hold keeps nodes for a blocked job, so that later jobs cannot starve it.
type Hold struct {
	// Option is an index into the job's shape.
	Option int      `json:"option"`
	Nodes  []string `json:"nodes"`
	// Start is when what is in the way will have yielded or ended: 0 if it could yield now, Never if unknown.
	Start Time `json:"start"`
	// Since is when the job first got a hold.
	Since Time `json:"since"`
}

// Placement is a whole preference laid out on nodes.
type Placement struct {
	// Option is an index into the job's shape.
	Option int `json:"option"`
	// Slots are in rank order.
	Slots []Slot `json:"slots"`
}

// Claim gives a waiting job devices that others have yet to leave.
type Claim struct {
	Placement
	// Rate is what the placement will be charged, in weighted GPUs.
	Rate model.Milli
	// Earmark is set while the ledger has yet to name the victims.
	Earmark *Earmark
	// Victims were stopped for this claim.
	Victims []AttemptID
	// Ready is when the last holder's grace runs out.
	Ready Time
}

// Earmark is a question to the ledger: whom should this job displace?
type Earmark struct {
	Serial uint64
	Job    *Job
	// Until is when the devices are given up if no answer has come.
	Until Time
	// Lapsed is set once they have been. The question stays open for the ledger's return.
	Lapsed bool
}

// Draft returns the job that an accepted spec would become, without adding it.
func (s *State) Draft(user string, spec *model.JobSpec, policy string, now Time) *Job {
	j := &Job{ID: s.NextJob(), User: user, Spec: spec, unbudgeted: spec.Unbudgeted, State: model.Queued, Submitted: now, WaitingSince: now}
	j.Terms = Terms{
		Shape:    ShapeOf(spec),
		Priority: spec.Priority,
		Contract: *cmp.Or(spec.MinRuntime, new(model.Duration)),
		Grace:    *cmp.Or(spec.Grace, new(model.DefaultGrace)),
		Timeout:  *cmp.Or(spec.Timeout, new(model.Duration)),
	}
	if known := s.shapes[j.Shape.key]; known != nil {
		j.Shape = known
	}
	if spec.Budget != "" {
		j.Account = s.accounts[accountKey{policy, spec.Budget}]
	}
	return j
}

// Unbudgeted reports whether the job runs for free and yields at once.
func (j *Job) Unbudgeted() bool { return j.unbudgeted }

// Resumes reports whether the job is queued again after a preemption.
func (j *Job) Resumes() bool { return j.Spec.Resume == nil || *j.Spec.Resume }

// Gang reports whether any preference needs more than one node.
func (j *Job) Gang() bool {
	return slices.ContainsFunc(j.Shape.Options, func(o Option) bool { return o.Count > 1 })
}

// Latest returns the last attempt, or nil if there has been none.
func (j *Job) Latest() *Attempt {
	if len(j.Attempts) == 0 {
		return nil
	}
	return j.Attempts[len(j.Attempts)-1]
}

// Live returns the attempt that holds devices, or nil.
func (j *Job) Live() *Attempt {
	if a := j.Latest(); a != nil && a.Ended == 0 {
		return a
	}
	return nil
}

// PendingDeadline is when the job fails if it has never started.
func (j *Job) PendingDeadline() Time {
	if j.Spec.MaxPending == nil || len(j.Attempts) > 0 {
		return Never
	}
	return j.Submitted.Add(*j.Spec.MaxPending)
}

// CompareInLine puts first the job that goes first in one line: higher
// priority, then never started before preempted, then first in. A budget's
// preempted jobs take turns: the one that has run least goes first, so that a
// job of weeks does not keep one of hours waiting.
func CompareInLine(a, b *Job) int {
	if a.Priority != b.Priority {
		return cmp.Compare(b.Priority, a.Priority)
	}
	if a.Resumed != b.Resumed {
		if b.Resumed {
			return -1
		}
		return 1
	}
	if a.Resumed && a.Ran != b.Ran {
		return cmp.Compare(a.Ran, b.Ran)
	}
	return cmp.Compare(a.ID, b.ID)
}
