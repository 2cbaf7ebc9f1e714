package admit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Resolver finds the jobs that one submission depends on.
type Resolver struct {
	state *cluster.State
	user  string
	// given are the results that intake has read from the archive.
	given []cluster.Result
	// earlier are the submission's jobs so far, by name.
	earlier map[string][]target

	// byID and byName have the finished jobs, once one has been asked for.
	byID   map[cluster.JobID]*cluster.Result
	byName map[string][]*cluster.Result
}

// target is a job to depend on. Its size is 0 unless it is an array.
type target struct {
	id   cluster.JobID
	size int
}

// NewResolver starts on a submission.
func NewResolver(s *cluster.State, user string, past []cluster.Result) *Resolver {
	return &Resolver{state: s, user: user, given: past}
}

// Note takes in the submission's job with this index, so that later ones can name it.
func (r *Resolver) Note(index int, spec *model.JobSpec) {
	if spec.Name == "" {
		return
	}
	if r.earlier == nil {
		r.earlier = map[string][]target{}
	}
	r.earlier[spec.Name] = append(r.earlier[spec.Name], target{r.state.NextJob().Plus(index), *cmp.Or(spec.Array, new(0))})
}

// Live reports whether a reference is settled by the submission or the live jobs, so that the archive need not be read.
func (r *Resolver) Live(reference string) bool {
	if id, err := cluster.ParseJobID(reference); err == nil {
		j := r.state.Job(id.Parent())
		return id >= r.state.NextJob() || j != nil && !j.State.Finished()
	}
	_, live := r.state.LiveNamed(r.user, reference)
	return live > 0 || len(r.earlier[reference]) > 0
}

// Finished returns the results that a reference could mean.
func (r *Resolver) Finished(reference string) []*cluster.Result {
	if r.byID == nil {
		r.byID, r.byName = map[cluster.JobID]*cluster.Result{}, map[string][]*cluster.Result{}
		all := append(r.state.Results(), r.given...)
		for i := range all {
			if result := &all[i]; r.byID[result.Job] == nil {
				if r.byID[result.Job] = result; result.User == r.user {
					r.byName[result.Name] = append(r.byName[result.Name], result)
				}
			}
		}
	}
	id, err := cluster.ParseJobID(reference)
	if err != nil {
		return r.byName[reference]
	}
	if result := r.byID[id.Parent()]; result != nil {
		return []*cluster.Result{result}
	}
	return nil
}

// find returns what a reference could mean. A name is looked for in the submission, then among the user's live jobs, then their finished ones.
func (r *Resolver) find(reference string) (found []target, count int) {
	id, err := cluster.ParseJobID(reference)
	if err != nil {
		if earlier := r.earlier[reference]; len(earlier) > 0 {
			return earlier, len(earlier)
		}
		if id, count = r.state.LiveNamed(r.user, reference); count > 1 {
			return nil, count
		}
	}
	if j := r.state.Job(id.Parent()); j != nil {
		return []target{{id, *cmp.Or(j.Spec.Array, new(0))}}, 1
	}
	for _, result := range r.Finished(reference) {
		found = append(found, target{cmp.Or(id, result.Job), result.Size})
	}
	return found, len(found)
}

// resolve replaces the names in a spec's dependencies by ids, and returns the results that the state lacks.
func (r *Resolver) resolve(ps *model.Problems, spec *model.JobSpec) (past []cluster.Result) {
	const mostProblems = 100
	spec.DependsOn = slices.Clone(spec.DependsOn)
	listed := map[cluster.JobID]bool{}
	for i := 0; i < len(spec.DependsOn) && len(*ps) < mostProblems; i++ {
		d := &spec.DependsOn[i]
		if d.Type = cmp.Or(d.Type, model.DependsOnAll); d.Job == "" {
			continue
		}
		if d.Type == model.DependsSequential && d.Job == spec.Name {
			d.Job = ""
			continue
		}
		if d.Type == model.DependsSequential {
			// It stands for two: that job as a whole, and the order of the children.
			d.Type = model.DependsOnAll
			spec.DependsOn = append(spec.DependsOn, model.Dependency{Type: model.DependsSequential})
			d = &spec.DependsOn[i]
		}
		refuse := func(hint, format string, args ...any) {
			ps.Add(fmt.Sprintf("depends_on[%d].job", i), hint, format, args...)
		}
		found, count := r.find(d.Job)
		if count == 0 {
			refuse("give the id of any job, or the name of one of yours; in a file, list it before those that depend on it", "there is no job %q", d.Job)
			continue
		}
		if count > 1 {
			refuse("give its id; berth jobs --all --name lists them", "%q is ambiguous: several of your jobs have that name", d.Job)
			continue
		}
		t := found[0]
		switch index, isChild := t.id.Index(); {
		case isChild && index >= t.size:
			refuse("", "there is no job %q: job %s has %d children", d.Job, t.id.Parent(), t.size)
		case d.Type == model.DependsNToN && (isChild || t.size == 0):
			refuse("use the type all", "n_to_n needs an array, and %q is not one", d.Job)
		case d.Type == model.DependsNToN && spec.Array != nil && *spec.Array != t.size:
			refuse("make the sizes equal, or use the type all", "n_to_n needs arrays of one size: this one has %d children, and %q has %d", *spec.Array, d.Job, t.size)
		}
		if parent := t.id.Parent(); r.state.Job(parent) == nil && r.byID[parent] != nil && !listed[parent] {
			past, listed[parent] = append(past, *r.byID[parent]), true
		}
		d.Job = t.id.String()
	}
	return past
}
