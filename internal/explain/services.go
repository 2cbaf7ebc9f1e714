package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/spread"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Service says how a service stands, and what holds it up.
func (v *View) Service(service *cluster.Service) *model.ServiceStatus {
	step := spread.Next(v.state, v.planner, service, v.now)
	status := &model.ServiceStatus{Revision: service.Current().Number, Copies: []model.Copy{}, Revisions: service.RevisionNumbers(), Rollback: service.Rollback}
	status.Zones, status.Ready = service.ReadyByZone()
	var waiting *cluster.Job
	for _, j := range service.Copies {
		switch {
		case j.Live() == nil:
			status.Waiting, waiting = status.Waiting+1, cmp.Or(waiting, j)
		case j.State != model.Stopping:
			status.Copies = append(status.Copies, describeCopy(j))
		}
		if j.Copy.Ready() && j.Copy.Revision == service.Current() {
			status.Updated++
		}
	}
	most, least := 0, status.Ready
	for _, ready := range status.Zones {
		most, least = max(most, ready), min(least, ready)
	}
	if status.EmptyZones = slices.DeleteFunc(step.Zones, func(zone string) bool { return status.Zones[zone] > 0 }); len(status.EmptyZones) > 0 {
		least = 0
	}
	status.Imbalance, status.ReadyAfterZoneLoss, status.SurvivesZoneLoss = most-least, status.Ready-most, status.Ready > most
	status.Reason = v.serviceReason(service, status, &step, waiting)
	return status
}

func (v *View) serviceReason(service *cluster.Service, status *model.ServiceStatus, step *spread.Step, waiting *cluster.Job) *model.Reason {
	reason := step.Reason
	add := func(code model.ReasonCode, message string) {
		if reason != nil {
			code, message = reason.Code, reason.Message+"; "+message
		}
		reason = &model.Reason{Code: code, Message: message}
	}
	if waiting != nil {
		why, where := v.Reason(waiting), ""
		if waiting.Copy.Zone != "" {
			where = " in zone " + waiting.Copy.Zone
		}
		add(why.Code, fmt.Sprintf("copy %s waits%s: %s", waiting.ID, where, why.Message))
	}
	if at := slices.IndexFunc(status.Copies, func(c model.Copy) bool { return !c.Ready && c.State != model.CopyDraining }); at >= 0 {
		c := status.Copies[at]
		add(model.ReasonNotReady, fmt.Sprintf("copy %s on %s is %s: %s", c.ID, c.Node, c.State, c.Message))
	}
	switch {
	case reason != nil:
	case step.Change != nil:
		add(model.ReasonScheduling, "its copies wait for the placer")
	case *service.Spec.Copies == 0:
		add(model.ReasonScaledToZero, "it is scaled to 0 copies")
	}
	return reason
}

func describeCopy(j *cluster.Job) model.Copy {
	c, task := j.Copy, j.Live().Tasks[0]
	described := model.Copy{
		ID: j.ID.String(), Node: task.Node, Zone: task.Host.Zone, Revision: c.Revision.Number, Ready: c.Ready(),
		Address: j.CopyAddress(), GPUs: append([]int{}, task.GPUs...), Restarts: len(j.Attempts) - 1,
	}
	switch {
	case c.Ready():
		described.State = model.CopyReady
	case c.Drain != nil:
		described.State, described.Message = model.CopyDraining, c.Drain.Why
	case c.StartAfter != 0:
		described.State, described.Message = model.CopyRestarting, j.LastExit()+"; it starts again at "+instant(c.StartAfter)
	case j.State == model.Starting:
		described.State, described.Message = model.CopyStarting, "its node has yet to start it"
	case c.UnreadySince > j.Live().Placed:
		described.State, described.Message = model.CopyUnready, c.Unready
	default:
		described.State, described.Message = model.CopyStarting, cmp.Or(c.Unready, "it has yet to pass its readiness probe")
	}
	return described
}
