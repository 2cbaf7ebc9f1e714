package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/cmd/berth/internal/render"
	"github.com/berth-scheduler/berth/internal/manifest"
	"github.com/berth-scheduler/berth/pkg/model"
)

// history is a cluster's jobs as a workload, with counts of what a workload cannot hold.
type history struct {
	jobs                           []manifest.WorkloadJob
	neverRan, unfinished, narrowed int
}

// newHistory counts time from the first submission that ran.
func newHistory(jobs []model.Job, now time.Time) history {
	ran := slices.DeleteFunc(slices.Clone(jobs), func(job model.Job) bool {
		return !slices.ContainsFunc(job.Attempts, func(a model.Attempt) bool { return a.StartedAt != nil })
	})
	slices.SortFunc(ran, func(a, b model.Job) int { return cmp.Or(a.SubmittedAt.Compare(b.SubmittedAt), compareIDs(a.ID, b.ID)) })
	h := history{neverRan: len(jobs) - len(ran)}
	taken := map[string]bool{}
	for _, job := range ran {
		spec := job.Spec
		spec.Name, spec.Command, spec.Env, spec.Workdir = uniqueName(job, taken), nil, nil, ""
		if slices.ContainsFunc(spec.Preferences, func(p model.Preference) bool { return p.Resources != nil }) {
			chosen := spec.Preferences[job.Attempts[len(job.Attempts)-1].Selection.Preference-1]
			spec.Resources, chosen.Resources = cmp.Or(chosen.Resources, spec.Resources), nil
			spec.Preferences = []model.Preference{chosen}
			h.narrowed++
		}
		if !job.State.Finished() {
			h.unfinished++
		}
		h.jobs = append(h.jobs, manifest.WorkloadJob{
			Submit:   job.SubmittedAt.Sub(ran[0].SubmittedAt).Round(time.Millisecond),
			Duration: max(render.Runtime(job, now).Round(time.Millisecond), time.Millisecond),
			Spec:     spec,
		})
	}
	return h
}

// compareIDs orders ids by number.
func compareIDs(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

func uniqueName(job model.Job, taken map[string]bool) string {
	// This leaves room for the id within the limit on names.
	const longest = 200
	chars := []rune(render.Escape(job.Name))
	name := cmp.Or(strings.TrimSpace(string(chars[:min(len(chars), longest)])), "job-"+job.ID)
	for taken[name] {
		name += "-" + job.ID
	}
	taken[name] = true
	return name
}

// notes say how the workload differs from what happened.
func (h history) notes() []string {
	notes := []string{"exported " + render.Count(len(h.jobs), "job")}
	if h.neverRan > 0 {
		notes = append(notes, fmt.Sprintf("left out %s that never ran, for want of a duration", render.Count(h.neverRan, "job")))
	}
	if h.unfinished > 0 {
		notes = append(notes, fmt.Sprintf("for %s, the duration is the time run so far", render.Count(h.unfinished, "unfinished job")))
	}
	if h.narrowed > 0 {
		notes = append(notes, fmt.Sprintf("for %s with resources per preference, only the preference that ran is kept", render.Count(h.narrowed, "job")))
	}
	return notes
}

// fleetOf groups identical nodes, and names each group after its instance type.
func fleetOf(nodes []model.Node) *model.Fleet {
	fleet := &model.Fleet{Name: "main", Nodes: []model.NodeGroup{}}
	taken := map[string]bool{}
	for _, node := range nodes {
		at := slices.IndexFunc(fleet.Nodes, func(g model.NodeGroup) bool { return g.Equal(&node.Hardware) })
		if at < 0 {
			name := node.InstanceType
			for i := 2; taken[name]; i++ {
				name = fmt.Sprintf("%s.%d", node.InstanceType, i)
			}
			at, taken[name] = len(fleet.Nodes), true
			fleet.Nodes = append(fleet.Nodes, model.NodeGroup{Name: name, Count: new(0), Hardware: node.Hardware})
		}
		*fleet.Nodes[at].Count++
	}
	return fleet
}
