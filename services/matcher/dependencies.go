package matcher

import (
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// resolveDue releases or fails the jobs whose dependencies have decided, and finishes the arrays whose
// children have. Each may make others due, so a chain of any length is one loop.
func (c *Core) resolveDue() {
	for _, j, due := c.state.Due.Min(); due && c.broken == nil; _, j, due = c.state.Due.Min() {
		switch {
		case j.Array != nil && j.Array.Complete():
			c.emit(cluster.ByMatcher, &cluster.JobFinished{Job: j.ID, Ending: arrayEnding(j.Array)})
		case j.Doom != nil:
			c.end(cluster.ByMatcher, j, cluster.Ending{State: model.Failed, Reason: j.Doom})
		default:
			c.emit(cluster.ByMatcher, &cluster.JobReleased{Job: j.ID})
		}
	}
}

func arrayEnding(a *cluster.Array) cluster.Ending {
	ending, code := cluster.Ending{State: model.Failed}, model.ReasonChildFailed
	switch unsuccessful := a.Unsuccessful.Len(); {
	case unsuccessful == 0:
		return cluster.Ending{State: model.Succeeded}
	case a.Closed != nil:
		return *a.Closed
	case unsuccessful == a.Cancelled:
		ending.State, code = model.Cancelled, model.ReasonCancelled
	case unsuccessful == a.Skipped.Len():
		code = model.ReasonDependencyFailed
	}
	ending.Reason = new(because(code, "%d of its %d children did not succeed: %s", a.Unsuccessful.Len(), a.Size, &a.Unsuccessful))
	return ending
}

// end ends a job that holds no devices. Of an array it ends the children that have not started, and those that have go on.
func (c *Core) end(by string, j *cluster.Job, ending cluster.Ending) {
	if j.Array == nil {
		c.emit(by, &cluster.JobFinished{Job: j.ID, Ending: ending})
		return
	}
	if j.Array.Closed == nil {
		c.emit(by, &cluster.ArrayClosed{Job: j.ID, Ending: ending})
	}
	for _, child := range j.Array.Live.Values() {
		if len(child.Attempts) == 0 {
			c.end(by, child, ending)
		}
	}
}

func (c *Core) cancel(p *cluster.CancelJob) cluster.Receipt {
	if p.Job.Number() == 0 || p.Job >= c.state.NextJob() || c.state.NoSuchChild(p.Job) {
		return refused(cluster.NotFound, "", "there is no job %s", p.Job)
	}
	ending := cluster.Ending{State: model.Cancelled, Reason: new(because(model.ReasonCancelled, "cancelled by %s", p.User))}
	if j := c.state.Job(p.Job); j != nil {
		if j.Copy != nil && j.Live() != nil && !j.Leaving() {
			c.succeedCopy(j, j.CopyNode())
		}
		c.cancelJob(p.User, j, ending)
	} else if c.state.Unborn(p.Job) {
		c.emit(p.User, &cluster.JobFinished{Job: p.Job, Ending: ending})
	}
	c.resolveDue()
	return cluster.Receipt{Job: p.Job}
}

func (c *Core) cancelJob(user string, j *cluster.Job, ending cluster.Ending) {
	switch a := j.Live(); {
	case j.State.Finished():
	case j.Array != nil:
		c.end(user, j, ending)
		for _, child := range j.Array.Live.Values() {
			c.cancelJob(user, child, ending)
		}
	case a == nil:
		c.end(user, j, ending)
	case a.Stop == nil:
		c.stop(user, a, cluster.Stop{Outcome: model.OutcomeCancelled, Reason: *ending.Reason})
	case requeues(a.Stop.Outcome) || mayYetBeLost(a) ||
		(j.Spec.Retry != nil || j.Copy != nil) && (a.Stop.Outcome == model.OutcomeFailed || a.Stop.Outcome == model.OutcomeTimedOut):
		// It is stopping already, and must not come back. Its grace goes on running.
		stop := *a.Stop
		stop.Outcome, stop.Reason = model.OutcomeCancelled, *ending.Reason
		c.emit(user, &cluster.AttemptStopping{Attempt: a.ID, Stop: stop})
	}
}
