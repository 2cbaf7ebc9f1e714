package model

// Queue is where jobs wait. The queue named "default" exists from the start.
type Queue struct {
	Name string `json:"name"`
	// Policy ranks the queue's jobs by budget. Without one it is first in, first out, with backfill.
	Policy string `json:"policy,omitempty"`
}

// Identity implements Resource.
func (q *Queue) Identity() (kind, name string) { return KindQueue, q.Name }

// Validate implements Resource.
func (q *Queue) Validate() Problems {
	var ps Problems
	ps.checkName("name", q.Name)
	if q.Policy != "" {
		ps.checkName("policy", q.Policy)
	}
	return ps
}
