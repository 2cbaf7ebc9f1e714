package main

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/manifest"
	"github.com/berth-scheduler/berth/pkg/model"
)

// jobSource is where submit and run get their jobs: a file, with flags and a command laid over it.
type jobSource struct {
	file    string
	flags   jobFlags
	command []string
}

func addJobSource(cmd *cobra.Command) *jobSource {
	source := &jobSource{}
	addFileFlag(cmd, &source.file, "job file in YAML or JSON, or - for stdin")
	source.flags = addJobFlags(cmd)
	cmd.Args = source.takeCommand
	return source
}

// takeCommand insists on --, so that no flag is ever given to the wrong program.
func (s *jobSource) takeCommand(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0 && s.file == "":
		return errors.New("give a command after --, or a job file with -f")
	case len(args) == 0 || cmd.ArgsLenAtDash() == 0:
		s.command = args
		return nil
	case slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(args[0])):
		return errors.New("a job file goes after -f, as in: -f " + args[0])
	}
	return errors.New("the command goes after --, as in: -- " + args[0])
}

// read returns valid jobs, or every mistake of the file and the flags together.
func (s *jobSource) read(cmd *cobra.Command) ([]manifest.Document, error) {
	documents := []manifest.Document{{Job: &model.JobSpec{}}}
	var problems model.Problems
	if s.file != "" {
		name, data, err := readInput(cmd, s.file, manifest.MaxFileBytes)
		if err != nil {
			return nil, err
		}
		documents, err = manifest.Parse(name, data, model.KindJob)
		if err != nil && !errors.As(err, &problems) {
			return nil, err
		}
		if len(documents) == 0 && len(problems) == 0 {
			return nil, usagef("%s holds no job", name)
		}
	}
	for _, document := range documents {
		problems = append(problems, s.complete(document)...)
	}
	if len(problems) > 0 {
		return nil, distinct(problems)
	}
	return documents, nil
}

// complete lays the command line over one job, and returns its mistakes.
func (s *jobSource) complete(document manifest.Document) model.Problems {
	if document.Job == nil {
		kind, _ := document.Resource.Identity()
		return document.Locate(model.Problems{{Path: "kind", Message: "a " + kind + " is not a job", Hint: `"berth apply" takes resources and jobs together`}})
	}
	if len(s.command) > 0 {
		document.Job.Command = slices.Clone(s.command)
	}
	badFlags := s.flags.layOver(document.Job)
	followsOn := func(p model.Problem) bool {
		return slices.ContainsFunc(badFlags, func(bad model.Problem) bool { return bad.Path == p.Path })
	}
	return slices.Concat(badFlags, slices.DeleteFunc(s.attribute(document.Validate()), followsOn))
}

// attribute moves the problems that the command line caused away from the file.
func (s *jobSource) attribute(problems model.Problems) model.Problems {
	for i, p := range problems {
		if flag := s.flags.source(p.Path); flag != "" || len(s.command) > 0 && manifest.Within(p.Path, "command") {
			problems[i] = model.Problem{Path: cmp.Or(flag, p.Path), Message: p.Message, Hint: p.Hint}
		}
	}
	return problems
}

// distinct sorts problems, and drops the copies that one bad flag leaves in each job of a file.
func distinct(problems model.Problems) model.Problems {
	seen := map[model.Problem]bool{}
	problems = slices.DeleteFunc(problems, func(p model.Problem) bool {
		repeated := seen[p]
		seen[p] = true
		return repeated
	})
	manifest.Sort(problems)
	return problems
}

// refusal is attribute for an error that may hold a server's problems.
func (s *jobSource) refusal(err error) error {
	if problems, ok := errors.AsType[model.Problems](err); ok {
		return distinct(s.attribute(problems))
	}
	return err
}
