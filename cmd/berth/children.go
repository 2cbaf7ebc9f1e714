package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
)

// eachChild visits an array's children by index, as far as any may have run, so that a million which
// were cancelled together cost nothing. Visit returns the child as it last saw it.
func eachChild(ctx context.Context, berth *client.Client, array model.Job, visit func(model.Job) (model.Job, error)) error {
	const pageSize = 200
	inOrder := !slices.ContainsFunc(array.Spec.DependsOn, func(d model.Dependency) bool { return d.Type == model.DependsNToN })
	for token, ran := "", 0; ; {
		page, err := berth.JobsPage(ctx, client.JobFilter{Array: array.ID, PageSize: pageSize}, token)
		if err != nil {
			return fmt.Errorf("list the children of job %s: %w", array.ID, err)
		}
		before := ran
		for _, child := range page.Jobs {
			if child, err = visit(child); err != nil {
				return err
			} else if len(child.Attempts) > 0 {
				ran++
			}
		}
		if token = page.Next; token == "" {
			return nil
		}
		if !inOrder || ran > before {
			continue
		}
		if array, err = berth.Job(ctx, array.ID); err != nil {
			return err
		}
		if counts := array.Array.Counts; ran >= counts[model.Succeeded]+counts[model.Starting]+counts[model.Running]+counts[model.Stopping] {
			return nil
		}
	}
}

// childWriter starts each line of a child's output with its id.
type childWriter struct {
	out     io.Writer
	prefix  string
	midLine bool
}

func newChildWriter(out io.Writer, id string) *childWriter {
	return &childWriter{out: out, prefix: "[" + id + "] "}
}

func (w *childWriter) Write(data []byte) (int, error) {
	var marked []byte
	for line := range bytes.Lines(data) {
		if !w.midLine {
			marked = append(marked, w.prefix...)
		}
		marked, w.midLine = append(marked, line...), line[len(line)-1] != '\n'
	}
	if _, err := w.out.Write(marked); err != nil {
		return 0, err
	}
	return len(data), nil
}

// endLine keeps the next child's first line off this one's last.
func (w *childWriter) endLine() (err error) {
	if w.midLine {
		_, err = w.Write([]byte{'\n'})
	}
	return err
}
