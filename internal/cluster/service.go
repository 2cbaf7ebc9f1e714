package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/pkg/model"
)

// keptRevisions is how many of a service's revisions can be rolled back to, besides those that still have copies.
const keptRevisions = 10

// Serving is the state's services and their copies.
type Serving struct {
	// Services are in order of creation, which decides who goes short of an allocation.
	Services []*Service
	// DrainingCopies get no new requests, and have yet to be told to stop. Their service may have been deleted.
	DrainingCopies []*Job
	// DelayedCopies have their devices, and wait out a backoff before they start.
	DelayedCopies []*Job
	// ServingVersion rises with every change to a service or a copy.
	ServingVersion uint64
}

// Service is a stored service and its copies.
type Service struct {
	// Spec has every default filled in, and the CopySpec of the current revision.
	Spec *model.Service
	// Revisions are in the order in which they were last current.
	Revisions []*Revision
	// Copies are the jobs that have not finished, oldest first.
	Copies []*Job
	// Version is the ServingVersion of the last change. A plan made on an older one is stale.
	Version uint64
	// OnTrial is set from an update until it has replaced every copy, or has been rolled back.
	OnTrial bool
	// ReadyBefore is how many copies were ready when the current revision became so.
	ReadyBefore int
	Rollback    *model.Rollback
	// Survives is the last answer in the log to whether it would survive the loss of any one zone.
	Survives        bool
	SurvivalChanges int

	lastRevision int
}

// Revision is one version of a service's copies.
type Revision struct {
	Number int
	Spec   model.CopySpec
	Job    *model.JobSpec
	// Copies is the number that it was applied with, or that the service has been scaled to since.
	Copies int
	// User owns the service, and Policy is the one that its budget belongs to.
	User, Policy string
	// Served is set once a copy has been ready, and Rejected once it has been rolled back from.
	Served, Rejected bool
}

// Service returns nil if there is none of that name.
func (s *State) Service(name string) *Service {
	if at := slices.IndexFunc(s.Services, func(v *Service) bool { return v.Spec.Name == name }); at >= 0 {
		return s.Services[at]
	}
	return nil
}

// Current is the revision that new copies get.
func (v *Service) Current() *Revision { return v.Revisions[len(v.Revisions)-1] }

// Revision returns nil for one that is not kept.
func (v *Service) Revision(number int) *Revision {
	if at := slices.IndexFunc(v.Revisions, func(r *Revision) bool { return r.Number == number }); at >= 0 {
		return v.Revisions[at]
	}
	return nil
}

// RevisionNumbers lists the kept revisions, in order of number.
func (v *Service) RevisionNumbers() []int {
	numbers := make([]int, len(v.Revisions))
	for i, r := range v.Revisions {
		numbers[i] = r.Number
	}
	slices.Sort(numbers)
	return numbers
}

// Fallback is the latest earlier revision that has served and was not rolled back from, or nil.
func (v *Service) Fallback() *Revision {
	for _, r := range slices.Backward(v.Revisions[:len(v.Revisions)-1]) {
		if r.Served && !r.Rejected {
			return r
		}
	}
	return nil
}

// RevisionFor is the number that a spec gets: that of an equal revision which is current or still has copies, or else the next.
func (v *Service) RevisionFor(spec *model.CopySpec, policy string) int {
	if v == nil {
		return 1
	}
	// As JSON, an empty list and none are the same.
	given, _ := json.Marshal(spec)
	for _, r := range slices.Backward(v.Revisions) {
		if kept, _ := json.Marshal(r.Spec); string(kept) == string(given) && r.Policy == policy && (r == v.Current() || !r.Rejected && v.runs(r)) {
			return r.Number
		}
	}
	return v.lastRevision + 1
}

func (v *Service) runs(r *Revision) bool {
	return slices.ContainsFunc(v.Copies, func(j *Job) bool { return j.Copy.Revision == r })
}

// ReadyByZone counts the copies that get requests.
func (v *Service) ReadyByZone() (zones map[string]int, total int) {
	zones = map[string]int{}
	for _, j := range v.Copies {
		if j.Copy.Ready() {
			zones[j.CopyNode().Zone]++
			total++
		}
	}
	return zones, total
}

// CanRun returns nil if all that a revision names still exists.
func (s *State) CanRun(r *Revision) error {
	if b := s.Budget(r.Policy, r.Job.Budget); r.Job.Budget != "" && (b == nil || !b.Leaf()) {
		return fmt.Errorf("the budget %s of revision %d is gone", r.Job.Budget, r.Number)
	}
	if missing := s.missingFor(s.Draft(r.User, r.Job, r.Policy, s.Now)); missing != "" {
		return fmt.Errorf("the %s of revision %d is gone", missing, r.Number)
	}
	return nil
}

func (s *State) setService(spec *model.Service, user string) error {
	queue := s.Queues[cmp.Or(spec.Queue, model.DefaultQueue)]
	if queue == nil {
		return fmt.Errorf("the service %s has no queue", spec.Name)
	}
	v := s.Service(spec.Name)
	if v == nil {
		v = &Service{}
		s.Services = append(s.Services, v)
	}
	r := v.Revision(spec.Revision)
	if r == nil {
		r = &Revision{Number: spec.Revision, Spec: spec.CopySpec, Job: spec.Job(), User: cmp.Or(spec.Owner, user), Policy: queue.Policy}
		v.lastRevision = max(v.lastRevision, r.Number)
	}
	switch v.Spec = spec.WithDefaults(); {
	case len(v.Revisions) == 0 || r != v.Current():
		r.Copies = *v.Spec.Copies
		v.makeCurrent(r)
		v.OnTrial, v.Rollback = v.Fallback() != nil, nil
	case r.Copies != *v.Spec.Copies:
		for _, kept := range v.Revisions {
			kept.Copies = *v.Spec.Copies
		}
	}
	s.touch(v)
	return nil
}

func (v *Service) makeCurrent(r *Revision) {
	spec := *v.Spec
	spec.CopySpec, spec.Revision, spec.Copies = r.Spec, r.Number, new(r.Copies)
	v.Spec, v.Revisions, r.Rejected = &spec, append(without(v.Revisions, r), r), false
	_, v.ReadyBefore = v.ReadyByZone()
	old, fallback := v.Revisions[:max(len(v.Revisions)-keptRevisions, 0)], v.Fallback()
	for _, r := range slices.Clone(old) {
		if r != fallback && !v.runs(r) {
			v.Revisions = without(v.Revisions, r)
		}
	}
}

// touch follows every change to a service or one of its copies.
func (s *State) touch(v *Service) {
	s.ServingVersion++
	v.Version = s.ServingVersion
	if current := v.Current(); v.OnTrial && current.Served {
		v.OnTrial = slices.ContainsFunc(v.Copies, func(j *Job) bool { return j.Copy.Revision != current && !j.Leaving() })
	}
}

// ServiceRolledBack makes an earlier revision the current one.
type ServiceRolledBack struct {
	Service string `json:"service"`
	From    int    `json:"from"`
	To      int    `json:"to"`
	Why     string `json:"why"`
}

func (e *ServiceRolledBack) apply(s *State, _ string) error {
	v := s.Service(e.Service)
	if v == nil || v.Current().Number != e.From || e.To == e.From || v.Revision(e.To) == nil {
		return fmt.Errorf("the service %q cannot go from revision %d to %d", e.Service, e.From, e.To)
	}
	v.Current().Rejected = true
	v.makeCurrent(v.Revision(e.To))
	v.OnTrial, v.Rollback = false, &model.Rollback{From: e.From, To: e.To, At: s.Now.UTC(), Message: e.Why}
	s.touch(v)
	return nil
}

// ServiceAssessed records a change in whether a service would survive the loss of any one zone.
type ServiceAssessed struct {
	Service  string         `json:"service"`
	Survives bool           `json:"survives"`
	Zones    map[string]int `json:"zones"`
}

func (e *ServiceAssessed) apply(s *State, _ string) error {
	v := s.Service(e.Service)
	if v == nil {
		return fmt.Errorf("there is no service %q", e.Service)
	}
	v.Survives = e.Survives
	v.SurvivalChanges++
	return nil
}
