package admit

import (
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// timed returns a reservation whose start and end are times.
func timed(s *cluster.State, now cluster.Time, r model.Reservation) *model.Reservation {
	switch stored := s.Reservations[r.Name]; {
	case r.Start != nil:
		r.Start = new(r.Start.From(now.UTC()))
	case stored != nil:
		r.Start = stored.Spec.Start
	default:
		r.Start = &model.Moment{Time: now.UTC()}
	}
	if r.Status = nil; r.End != nil {
		r.End = new(r.End.From(now.UTC()))
	}
	return &r
}

// checkReservation is for a valid spec. All are the reservations as they would be once the request was applied.
func checkReservation(ps *model.Problems, s *cluster.State, now cluster.Time, spec *model.Reservation, all []*cluster.Reservation) {
	r := cluster.NewReservation(spec)
	if r.End <= r.Start {
		ps.Add("end", "give a later end", "%s is not after the start, %s", spec.End, spec.Start)
		return
	}
	// What asks for no more than it had was checked then, and nodes that have left since are no reason to refuse it.
	if old := s.Reservations[spec.Name]; r.End <= now || old != nil && old.Spec.InstanceType == spec.InstanceType && old.Spec.Zone == spec.Zone &&
		old.Spec.Count >= spec.Count && max(old.Start, now) <= max(r.Start, now) && old.End >= r.End {
		return
	}
	zones := []string{""}
	if spec.Zone != "" {
		zones = []string{spec.Zone, ""}
	}
	for _, zone := range zones {
		scope, nodes := &cluster.Reservation{Spec: &model.Reservation{InstanceType: spec.InstanceType, Zone: zone}}, 0
		for _, g := range s.Groups {
			if scope.Suits(g) {
				nodes += len(g.Nodes)
			}
		}
		if at, count, others := busiest(r, zone, all, now); count > nodes {
			where, beside := "the fixed pools have", ""
			if zone != "" {
				where = "zone " + zone + " of the fixed pools has"
			}
			if len(others) > 0 {
				beside = " together with " + listed(others)
			}
			ps.Add("count", "reserve fewer, or choose another window", "it would overbook %s: %d nodes would be reserved at %s%s, and %s %d",
				spec.InstanceType, count, at.UTC().Format(time.RFC3339), beside, where, nodes)
			return
		}
	}
}

// busiest finds the instant in a reservation's window at which most nodes of its type are reserved, in one zone or in all.
func busiest(r *cluster.Reservation, zone string, all []*cluster.Reservation, now cluster.Time) (at cluster.Time, most int, others []string) {
	for _, opening := range all {
		instant, count := max(opening.Start, r.Start, now), 0
		var names []string
		for _, other := range all {
			if other.Spec.InstanceType == r.Spec.InstanceType && (zone == "" || other.Spec.Zone == zone) && other.StateAt(instant) == model.ReservationOpen {
				if count += other.Spec.Count; other.Spec.Name != r.Spec.Name {
					names = append(names, other.Spec.Name)
				}
			}
		}
		if instant < r.End && count > most {
			at, most, others = instant, count, names
		}
	}
	return at, most, others
}
