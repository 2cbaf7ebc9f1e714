package ledger

import (
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/events"
	"github.com/berth-scheduler/berth/pkg/model"
)

// describeService also takes those events of a copy that would otherwise count it as a job submitted, selected or finished.
func describeService(s *cluster.State, cause events.Cause, event cluster.Event) (f fact, taken bool) {
	change := func(eventType string, id cluster.JobID, attempt int, data events.CopyChange) (fact, bool) {
		j := s.Job(id)
		if j.Copy == nil {
			return fact{}, false
		}
		data.Cause, data.Service, data.Copy, data.Revision, data.Zone = cause, j.Copy.Service.Spec.Name, id.String(), j.Copy.Revision.Number, j.Copy.Zone
		if attempt > 0 {
			task := j.Attempts[attempt-1].Tasks[0]
			data.Node, data.Zone, data.Attempt, data.GPUs = task.Host.Name, task.Host.Zone, attempt, task.GPUs
		}
		return fact{eventType, "service/" + data.Service, data}, true
	}
	switch e := event.(type) {
	case *cluster.ServiceAssessed:
		return fact{events.ServiceAssessed, "service/" + e.Service, events.Survival{Cause: cause, Service: e.Service, SurvivesZoneLoss: e.Survives, Zones: e.Zones}}, true
	case *cluster.ServiceRolledBack:
		return fact{events.ServiceRolledBack, "service/" + e.Service, events.Rollback{Cause: cause, Service: e.Service, From: e.From, To: e.To, Message: e.Why}}, true
	case *cluster.CopyCreated:
		return change(events.CopyCreated, e.Job, 0, events.CopyChange{})
	case *cluster.JobSelected:
		return change(events.CopyPlaced, e.Job, e.Number, events.CopyChange{})
	case *cluster.CopyProbed:
		if e.Ready {
			return change(events.CopyReady, e.Job, e.Attempt, events.CopyChange{})
		} else if e.Changed {
			return change(events.CopyUnready, e.Job, e.Attempt, events.CopyChange{Reason: &model.Reason{Code: model.ReasonNotReady, Message: e.Detail}})
		}
	case *cluster.CopyDraining:
		return change(events.CopyDraining, e.Job, e.Attempt, events.CopyChange{Reason: &model.Reason{Code: model.ReasonRetired, Message: e.Why}, Until: e.Until.Optional()})
	case *cluster.CopyDelayed:
		return change(events.CopyRestarting, e.Job, e.Attempt, events.CopyChange{Reason: &s.Job(e.Job).Attempts[e.Attempt-1].Stop.Reason, Until: e.Until.Optional()})
	case *cluster.JobRequeued:
		return fact{}, s.Job(e.Job).Copy != nil
	case *cluster.JobFinished:
		return change(events.CopyEnded, e.Job, len(s.Job(e.Job).Attempts), events.CopyChange{Reason: e.Reason})
	}
	return fact{}, false
}
