package explain

import (
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Resource returns a stored resource with its status, if its kind has one.
func (v *View) Resource(stored model.Resource) model.Resource {
	switch spec := stored.(type) {
	case *model.Pool:
		shown := *spec
		shown.Status = v.poolStatus(v.state.Pools[spec.Name])
		return &shown
	case *model.Consumable:
		shown, units := *spec, &v.state.Consumables[spec.Name].Units
		shown.Status = &model.ConsumableStatus{InUse: units.Held, Consumed: units.Consumed, Available: max(units.Available(), 0)}
		return &shown
	case *model.Service:
		shown := *spec
		shown.Status = v.Service(v.state.Service(spec.Name))
		return &shown
	case *model.Reservation:
		shown := *spec
		shown.Status = v.reservationStatus(v.state.Reservations[spec.Name])
		return &shown
	}
	return stored
}

func (v *View) poolStatus(p *cluster.Pool) *model.PoolStatus {
	size := v.state.SizeOf(p)
	status := &model.PoolStatus{
		Nodes: size.Joined(), Starting: size.Coming, Stopping: size.Retiring,
		GPUs: size.GPUs, CPUs: size.CPUs, UsedGPUs: model.Milli(p.GPUs.Held), UsedCPUs: model.Milli(p.CPUs.Held),
	}
	fail := func(node string, s *cluster.Setback) {
		status.Failures = append(status.Failures, model.ProviderFailure{InstanceType: s.InstanceType, Zone: s.Zone, Node: node, Message: s.Message, RetryAt: s.Until.UTC()})
	}
	for _, setback := range p.Setbacks {
		fail("", setback)
	}
	for _, instance := range p.Instances {
		if instance.StopFailure != nil {
			fail(instance.Name, instance.StopFailure)
		}
	}
	return status
}

func (v *View) reservationStatus(r *cluster.Reservation) *model.ReservationStatus {
	status := &model.ReservationStatus{State: r.StateAt(v.now), Nodes: []string{}}
	for _, n := range r.Nodes {
		status.Nodes = append(status.Nodes, n.Name)
		if slices.ContainsFunc(n.Tasks, func(t *cluster.Task) bool { return t.Attempt.Selection.Reservation == r.Spec.Name }) {
			status.InUse++
		} else if len(n.Tasks) > 0 {
			status.Borrowed++
		}
	}
	return status
}
