package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/manifest"
	"github.com/berth-scheduler/berth/pkg/model"
)

// jobFlag sets one field of a job. Values are kept as text until they are laid over a job, so
// that a bad one is reported together with every other mistake.
type jobFlag struct {
	name, placeholder, usage string
	// field is the path that the flag sets, by which a problem is traced back to it.
	field string
	// yield clears what the file says against the flag. It runs before any flag is set.
	yield func(job *model.JobSpec, values []string)
	// set runs for each use of the flag, in order.
	set    func(job *model.JobSpec, text string) error
	values []string
}

func (f *jobFlag) String() string { return "" }
func (f *jobFlag) Type() string   { return f.placeholder }

func (f *jobFlag) Set(text string) error {
	f.values = append(f.values, text)
	return nil
}

type jobFlags []*jobFlag

const boolPlaceholder = "bool"

func addJobFlags(cmd *cobra.Command) jobFlags {
	flags := slices.Concat(taskFlags(), placementFlags(), schedulingFlags())
	cmd.Flags().SortFlags = false
	for _, flag := range flags {
		if added := cmd.Flags().VarPF(flag, flag.name, "", flag.usage); flag.placeholder == boolPlaceholder {
			added.NoOptDefVal = "true"
		}
	}
	return flags
}

func taskFlags() jobFlags {
	return jobFlags{
		textFlag("name", "text", "name of the job", func(j *model.JobSpec) *string { return &j.Name }),
		{name: "env", placeholder: "NAME=VALUE", usage: "set a variable (repeatable)", set: setVariable},
		{
			name: "workdir", field: "workdir", placeholder: "dir", usage: "directory to run in, on the node; a relative one counts from here",
			set: func(j *model.JobSpec, text string) (err error) { j.Workdir, err = filepath.Abs(text); return err },
		},
		durationFlag("timeout", "stop an attempt that has run this long", func(j *model.JobSpec) **model.Duration { return &j.Timeout }),
		durationFlag("grace", "time from SIGTERM to SIGKILL (default 30s)", func(j *model.JobSpec) **model.Duration { return &j.Grace }),
	}
}

func placementFlags() jobFlags {
	return jobFlags{
		resourceFlag("gpus", "gpus", "[MODEL:]N", "GPUs per node: 8, h100:8, or a fraction of one card such as 0.25", setGPUs),
		resourceFlag("gpu-memory", "gpu_memory", "size", "least memory per GPU; without --gpus, a share of one card",
			func(r *model.Resources, text string) error { return r.GPUMemory.UnmarshalText([]byte(text)) }),
		{
			name: "gpu-model", field: "resources.gpu_models", placeholder: "model", usage: "acceptable GPU model (repeatable, or joined by commas)",
			yield: func(j *model.JobSpec, _ []string) {
				for _, r := range resourcesOf(j) {
					r.GPUModels = nil
				}
			},
			set: func(j *model.JobSpec, text string) error {
				for _, r := range resourcesOf(j) {
					r.GPUModels = append(r.GPUModels, splitModels(text)...)
				}
				return nil
			},
		},
		resourceFlag("cpus", "cpus", "number", "CPUs per node (default 1)", func(r *model.Resources, text string) error {
			r.CPUs = new(model.Milli)
			return r.CPUs.UnmarshalText([]byte(text))
		}),
		resourceFlag("memory", "memory", "size", "memory per node, as in 16GiB",
			func(r *model.Resources, text string) error { return r.Memory.UnmarshalText([]byte(text)) }),
		{
			name: "count", field: "count", placeholder: "nodes", usage: "number of nodes (default 1)",
			yield: func(j *model.JobSpec, _ []string) {
				for i := range j.Preferences {
					j.Preferences[i].Count = nil
				}
			},
			set: func(j *model.JobSpec, text string) error {
				j.Count = new(int)
				return setNumber(j.Count, text)
			},
		},
		{
			name: "prefer", field: "preferences", placeholder: "TYPE[:COUNT]", usage: "acceptable instance type and number of nodes (repeatable, best first)",
			yield: func(j *model.JobSpec, values []string) {
				if j.Preferences = nil; strings.Contains(strings.Join(values, ""), ":") {
					j.Count = nil
				}
			},
			set: addPreference,
		},
	}
}

func schedulingFlags() jobFlags {
	return jobFlags{
		{
			name: "type", field: "type", placeholder: "type", usage: "training (default) or processing",
			set: func(j *model.JobSpec, text string) error { j.Type = model.JobType(strings.ToLower(text)); return nil },
		},
		textFlag("queue", "name", `queue to wait in (default "default")`, func(j *model.JobSpec) *string { return &j.Queue }),
		{
			name: "priority", field: "priority", placeholder: "number", usage: "order inside one budget; higher goes first",
			set: func(j *model.JobSpec, text string) error { return setNumber(&j.Priority, text) },
		},
		{
			name: "budget", field: "budget", placeholder: "path", usage: "budget that pays, as in language/olmo",
			yield: func(j *model.JobSpec, _ []string) { j.Unbudgeted = false },
			set:   func(j *model.JobSpec, text string) error { j.Budget = text; return nil },
		},
		{
			name: "unbudgeted", field: "unbudgeted", placeholder: boolPlaceholder, usage: "use idle GPUs at no cost, and yield them at once",
			yield: func(j *model.JobSpec, values []string) {
				if on, err := strconv.ParseBool(values[len(values)-1]); err == nil && on {
					j.Budget, j.MinRuntime = "", nil
				}
			},
			set: func(j *model.JobSpec, text string) error { return setSwitch(&j.Unbudgeted, text) },
		},
		durationFlag("min-runtime", "contract: how long an attempt is safe from preemption", func(j *model.JobSpec) **model.Duration { return &j.MinRuntime }),
		durationFlag("max-pending", "fail if not started within this time; 0s means now or never", func(j *model.JobSpec) **model.Duration { return &j.MaxPending }),
		{
			name: "resume", field: "resume", placeholder: boolPlaceholder, usage: "queue again after a preemption (default true); --resume=false does not",
			set: func(j *model.JobSpec, text string) error {
				j.Resume = new(bool)
				return setSwitch(j.Resume, text)
			},
		},
	}
}

func textFlag(name, placeholder, usage string, field func(*model.JobSpec) *string) *jobFlag {
	return &jobFlag{name: name, field: name, placeholder: placeholder, usage: usage, set: func(j *model.JobSpec, text string) error {
		*field(j) = text
		return nil
	}}
}

func durationFlag(name, usage string, field func(*model.JobSpec) **model.Duration) *jobFlag {
	return &jobFlag{name: name, field: strings.ReplaceAll(name, "-", "_"), placeholder: "duration", usage: usage, set: func(j *model.JobSpec, text string) error {
		*field(j) = new(model.Duration)
		return (*field(j)).UnmarshalText([]byte(text))
	}}
}

func resourceFlag(name, field, placeholder, usage string, set func(*model.Resources, string) error) *jobFlag {
	return &jobFlag{name: name, field: "resources." + field, placeholder: placeholder, usage: usage, set: func(j *model.JobSpec, text string) error {
		for _, r := range resourcesOf(j) {
			if err := set(r, text); err != nil {
				return err
			}
		}
		return nil
	}}
}

// resourcesOf includes those of the preferences, which would otherwise hide a flag.
func resourcesOf(job *model.JobSpec) []*model.Resources {
	if job.Resources == nil {
		job.Resources = &model.Resources{}
	}
	all := []*model.Resources{job.Resources}
	for _, preference := range job.Preferences {
		if preference.Resources != nil {
			all = append(all, preference.Resources)
		}
	}
	return all
}

func setGPUs(r *model.Resources, text string) error {
	if cut := strings.LastIndex(text, ":"); cut >= 0 {
		r.GPUModels, text = splitModels(text[:cut]), text[cut+1:]
	}
	return r.GPUs.UnmarshalText([]byte(text))
}

func splitModels(text string) []string {
	models := strings.Split(strings.ReplaceAll(text, "|", ","), ",")
	for i := range models {
		models[i] = strings.TrimSpace(models[i])
	}
	return models
}

func setVariable(job *model.JobSpec, text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok {
		return fmt.Errorf("%q has no value: write NAME=VALUE", text)
	}
	if job.Env == nil {
		job.Env = map[string]string{}
	}
	job.Env[name] = value
	return nil
}

func addPreference(job *model.JobSpec, text string) error {
	preference, err := manifest.ParsePreference(text)
	job.Preferences = append(job.Preferences, preference)
	return err
}

func setNumber(target *int, text string) (err error) {
	if *target, err = strconv.Atoi(text); err != nil {
		return fmt.Errorf("%q is not a whole number", text)
	}
	return nil
}

func setSwitch(target *bool, text string) (err error) {
	if *target, err = strconv.ParseBool(text); err != nil {
		return errors.New("it takes true or false")
	}
	return nil
}

// layOver sets the job's fields from the flags that were given, and returns their bad values.
func (flags jobFlags) layOver(job *model.JobSpec) model.Problems {
	for _, flag := range flags {
		if len(flag.values) > 0 && flag.yield != nil {
			flag.yield(job, flag.values)
		}
	}
	var ps model.Problems
	for _, flag := range flags {
		for _, text := range flag.values {
			if err := flag.set(job, text); err != nil {
				ps.Add("--"+flag.name, "", "%v", err)
			}
		}
	}
	return ps
}

var preferenceResources = regexp.MustCompile(`^preferences\[\d+\]\.resources\b`)

// source returns the flag that set the field at path, or "".
func (flags jobFlags) source(path string) string {
	path = preferenceResources.ReplaceAllString(path, "resources")
	for _, flag := range flags {
		for _, text := range flag.values {
			name, _, _ := strings.Cut(text, "=")
			switch {
			case flag.name == "env" && path == "env."+name,
				flag.name == "gpus" && strings.Contains(text, ":") && manifest.Within(path, "resources.gpu_models"),
				flag.field != "" && manifest.Within(path, flag.field):
				return "--" + flag.name
			}
		}
	}
	return ""
}
