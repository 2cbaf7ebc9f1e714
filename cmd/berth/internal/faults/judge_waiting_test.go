package faults

import (
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/explain"
	"github.com/berth-scheduler/berth/pkg/model"
)

// checkWaiting tests each waiting job's reason against the books. Decided is false after a round that only took in a backlog.
func (j *judge) checkWaiting(decided bool) {
	view := explain.At(j.state, j.state.Now)
	j.state.Jobs.Scan(func(_ cluster.JobID, job *cluster.Job) bool {
		if job.Waits() && (job.Array == nil || job.State == model.Blocked) {
			reason := view.Reason(job)
			if j.seen["waits for "+string(reason.Code)]++; reason.Message == "" || !j.holds(reason.Code, job, decided) {
				j.fail(trueReasons, "job %s is said to wait for %s, wrongly: %s", job.ID, reason.Code, reason.Message)
			}
		}
		return true
	})
	for _, line := range j.state.Lines {
		if decided && line.Queue == "plain" && !line.Copies && !line.Unbudgeted {
			j.checkStarving(line.Cohorts[0].First)
		}
	}
}

// holds reports whether a reason is true of a job.
func (j *judge) holds(code model.ReasonCode, job *cluster.Job, decided bool) bool {
	spec, s := j.specOf(job.ID), j.state
	capped := spec.Budget == "b" && s.Policies["main"].Spec.Budgets[1].MaxGPUHours != nil
	switch code {
	case model.ReasonScheduling:
		// Ratios and caps drift between reviews, and they decide whether a budgeted job may pass a hold or start at all.
		return !decided || spec.Budget != "" && (len(s.Holders) > 0 || capped)
	case model.ReasonDependency:
		return !j.dependenciesMet(job.ID)
	case model.ReasonBackoff:
		return len(job.Attempts) > 0 && job.WaitingSince > s.Now
	case model.ReasonPreempting:
		return j.claims[job.ID] != nil || slices.ContainsFunc(s.Earmarks, func(e *cluster.Earmark) bool { return e.Job == job && !e.Lapsed })
	case model.ReasonNeverFits:
		return !j.fits(job, func(n *cluster.Node) *room { return emptyRoom(&n.Hardware) })
	case model.ReasonCapacity, model.ReasonFragmented, model.ReasonProvisioning, model.ReasonProviderFailed, model.ReasonGPUFault:
		// The code is that of one preference, and a cap may bar another.
		return !j.fits(job, j.unpromisedRoom) || j.shortOfUnits(job) || capped && len(spec.Preferences) > 0
	case model.ReasonRank:
		return !j.fits(job, j.unpromisedRoom) || len(s.Holders)+len(s.Claimants) > 0
	case model.ReasonConsumable:
		return j.shortOfUnits(job)
	case model.ReasonBudget:
		return capped || job.Copy != nil && spec.Budget != ""
	case model.ReasonReservation:
		return len(s.Reservations) > 0
	case model.ReasonAfter:
		return slices.ContainsFunc(spec.Preferences, func(p model.Preference) bool { return p.After != nil && job.WaitingSince.Add(*p.After) > s.Now })
	}
	return false
}

func (j *judge) dependenciesMet(id cluster.JobID) bool {
	index, isChild := id.Index()
	for _, d := range j.specOf(id).DependsOn {
		other, _ := cluster.ParseJobID(d.Job)
		switch {
		case d.Type == model.DependsSequential && index < 1:
			continue
		case d.Type == model.DependsSequential:
			other = id.Child(index - 1)
		case d.Type == model.DependsNToN && isChild:
			other = other.Child(index)
		}
		if j.endings[other] != model.Succeeded {
			return false
		}
	}
	return true
}

// shortOfUnits counts as gone what a hold or a claim may keep.
func (j *judge) shortOfUnits(job *cluster.Job) bool {
	for name, wanted := range j.specOf(job.ID).Consumables {
		for _, other := range slices.Concat(j.state.Holders, j.state.Claimants) {
			if other != job {
				wanted += j.specOf(other.ID).Consumables[name]
			}
		}
		if j.unitsHeld(name)+wanted > j.totals[name] {
			return true
		}
	}
	return false
}

// unpromisedRoom is nil for a node that is promised to anyone in any way.
func (j *judge) unpromisedRoom(n *cluster.Node) *room {
	if n.HeldFor != nil || len(n.Reservations) > 0 || len(j.state.ClaimantsOn(n)) > 0 {
		return nil
	}
	return j.roomOn(n.Name, anyAttempt)
}

// fits reports whether one zone of one pool has enough sound nodes with room for a job, by a preference that it may take now.
func (j *judge) fits(job *cluster.Job, roomOn func(*cluster.Node) *room) bool {
	spec := j.specOf(job.ID)
	preferences := spec.Preferences
	if len(preferences) == 0 {
		preferences = []model.Preference{{}}
	}
	for _, p := range preferences {
		if p.Reservation != "" || p.After != nil && job.WaitingSince.Add(*p.After) > j.state.Now {
			continue
		}
		found := map[[2]string]int{}
		for _, n := range j.state.Nodes {
			if n.Lost || n.Draining || len(n.Condition.Faults) > 0 || p.InstanceType != "" && p.InstanceType != n.InstanceType ||
				job.Copy != nil && job.Copy.Zone != "" && job.Copy.Zone != n.Zone {
				continue
			}
			if left, domain := roomOn(n), [2]string{n.Pool, n.Zone}; left != nil && left.fits(spec) {
				if found[domain]++; found[domain] == countOf(spec) {
					return true
				}
			}
		}
	}
	return false
}

// checkStarving requires a hold for the first job of a line without a policy, once it has waited, if there are nodes to hold for it.
func (j *judge) checkStarving(first *cluster.Job) {
	if first.Hold != nil || first.WaitingSince+holdAfter > j.state.Now || j.shortOfUnits(first) {
		return
	}
	if j.fits(first, func(n *cluster.Node) *room {
		if n.HeldFor != nil || len(n.Reservations) > 0 {
			return nil
		}
		// No wait would see a copy out of the way.
		return j.roomOn(n.Name, func(a *attempt) bool { return j.state.Job(a.id.Job).Copy != nil })
	}) {
		j.fail(trueReasons, "job %s is first in its line and has waited %s, and has no hold", first.ID, j.state.Now.Sub(first.WaitingSince))
	}
}
