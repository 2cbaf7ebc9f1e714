package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/render"
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/manifest"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
)

// printDryRuns judges each job alone against the cluster as it is.
func printDryRuns(cmd *cobra.Command, berth *client.Client, documents []manifest.Document, out *output) error {
	var refused model.Problems
	batch := rehearsal{berth: berth}
	runs := make([]client.DryRun, len(documents))
	for i, document := range documents {
		run, problems, err := batch.next(cmd.Context(), document.Job)
		if err != nil {
			return err
		}
		runs[i], refused = run, append(refused, document.Locate(problems)...)
	}
	if len(refused) > 0 {
		return distinct(refused)
	}
	reports := make([]string, len(runs))
	for i, run := range runs {
		about := "dry run"
		if reports[i] = render.Why(run.Explanation, time.Now()); len(runs) > 1 {
			about = strings.TrimSpace(fmt.Sprintf("dry run %d of %d %s", i+1, len(runs), render.Escape(documents[i].Job.Name)))
			reports[i] = "# " + about + "\n" + reports[i]
		}
		warn(cmd, about, run.Warnings)
	}
	switch {
	case out.json():
		return printOneOrMany(cmd, runs)
	case out.quiet:
		return nil
	}
	return printText(cmd, strings.Join(reports, "\n"))
}

// rehearsal makes dry runs of a batch's jobs, in order. The cluster sees one at a time, so
// dependencies on earlier ones are checked here.
type rehearsal struct {
	berth *client.Client
	// sizes has an entry for each earlier job, by name. It is 0 for one that is not an array.
	sizes map[string][]int
}

func (r *rehearsal) next(ctx context.Context, spec *model.JobSpec) (run client.DryRun, problems model.Problems, err error) {
	name, size, err := r.nameAndSize(ctx, spec)
	if err != nil {
		return run, nil, err
	}
	alone := *spec
	alone.DependsOn = nil
	var awaited []string
	// pathInFile undoes the renumbering of the dependencies that are sent.
	pathInFile := map[string]string{}
	for i, d := range spec.DependsOn {
		path := fmt.Sprintf("depends_on[%d]", i)
		if _, err := cluster.ParseJobID(d.Job); err == nil || len(r.sizes[d.Job]) == 0 {
			pathInFile[fmt.Sprintf("depends_on[%d]", len(alone.DependsOn))] = path
			alone.DependsOn = append(alone.DependsOn, d)
			continue
		}
		awaited = append(awaited, d.Job)
		r.check(&problems, path+".job", d, size)
	}
	if r.sizes == nil {
		r.sizes = map[string][]int{}
	}
	if name != "" {
		r.sizes[name] = append(r.sizes[name], size)
	}
	run, err = r.berth.DryRun(ctx, &alone)
	if refused, ok := errors.AsType[model.Problems](err); ok {
		for _, p := range refused {
			head, _, _ := strings.Cut(p.Path, ".")
			p.Path = cmp.Or(pathInFile[head], head) + p.Path[len(head):]
			problems = append(problems, p)
		}
		return run, problems, nil
	}
	if len(awaited) > 0 {
		run.State, run.Selection, run.EstimatedStart, run.EstimateBasis = model.Blocked, nil, nil, ""
		run.Reason = &model.Reason{Code: model.ReasonDependency, Message: "it waits for " + strings.Join(awaited, ", ") + " in this file to succeed"}
	}
	return run, problems, err
}

// nameAndSize takes from the job's definition what the job leaves out. An unknown one is for the dry run to report.
func (r *rehearsal) nameAndSize(ctx context.Context, spec *model.JobSpec) (name string, size int, err error) {
	definition := &model.JobDefinition{}
	if spec.Definition != "" {
		object, err := r.berth.Resource(ctx, model.KindJobDefinition, spec.Definition)
		if found, ok := object.Resource.(*model.JobDefinition); ok {
			definition = found
		} else if !errors.Is(err, client.ErrNotFound) {
			return "", 0, err
		}
	}
	return cmp.Or(spec.Name, definition.Name), *cmp.Or(spec.Array, definition.Array, new(0)), nil
}

func (r *rehearsal) check(ps *model.Problems, path string, d model.Dependency, size int) {
	switch sizes := r.sizes[d.Job]; {
	case len(sizes) > 1:
		ps.Add(path, "give each a name of its own", "%q is ambiguous: several jobs of this file have that name", d.Job)
	case d.Type != model.DependsNToN:
	case sizes[0] == 0:
		ps.Add(path, "use the type all", "n_to_n needs an array, and %q is not one", d.Job)
	case sizes[0] != size:
		ps.Add(path, "make the sizes equal, or use the type all", "n_to_n needs arrays of one size: this one has %d children, and %q has %d", size, d.Job, sizes[0])
	}
}
