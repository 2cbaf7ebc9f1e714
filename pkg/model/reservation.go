package model

import "slices"

// Reservation sets nodes of one type aside for a time.
type Reservation struct {
	Name         string `json:"name"`
	InstanceType string `json:"instance_type"`
	Count        int    `json:"count"`
	// Zone may be left out. The nodes are then in one zone if they can be.
	Zone string `json:"zone,omitempty"`
	// Start is when the reservation was made, by default.
	Start *Moment `json:"start,omitempty"`
	End   *Moment `json:"end"`
	// A job may use it if it is from one of the Users, or spends from one of the Budgets or below. With neither, any may.
	Users   []string `json:"users,omitempty"`
	Budgets []string `json:"budgets,omitempty"`
	// Status is set by the cluster, which ignores what is given.
	Status *ReservationStatus `json:"status,omitempty"`
}

// ReservationState is where now is in a reservation's window.
type ReservationState string

// The reservation states.
const (
	ReservationScheduled ReservationState = "scheduled"
	ReservationOpen      ReservationState = "open"
	ReservationClosed    ReservationState = "closed"
)

// ReservationStatus is which nodes a reservation has, and what runs on them.
type ReservationStatus struct {
	State ReservationState `json:"state"`
	// Nodes are fewer than the count while too few are up.
	Nodes []string `json:"nodes"`
	// InUse counts the nodes that run one of the reservation's jobs, and Borrowed those that run only others.
	InUse    int `json:"in_use"`
	Borrowed int `json:"borrowed"`
}

// Identity implements Resource.
func (r *Reservation) Identity() (kind, name string) { return KindReservation, r.Name }

// Validate implements Resource.
func (r *Reservation) Validate() Problems {
	var ps Problems
	ps.checkName("name", r.Name)
	ps.checkDottedName("instance_type", r.InstanceType)
	ps.checkCount("count", &r.Count)
	if r.Zone != "" {
		ps.checkDottedName("zone", r.Zone)
	}
	ps.checkMoment("start", r.Start)
	if ps.checkMoment("end", r.End); r.End == nil {
		ps.Add("end", "give a time such as 2027-02-01T00:00:00Z, or a duration from now", "an end is required")
	}
	if slices.Contains(r.Users, "") {
		ps.Add("users", "remove it", "a user's name is empty")
	}
	if slices.Contains(r.Budgets, "") {
		ps.Add("budgets", "remove it", "a budget's name is empty")
	}
	return ps
}
