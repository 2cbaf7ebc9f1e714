package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/render"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// exitError ends the process with a status of its own. Without a cause, nothing is printed.
type exitError struct {
	status int
	cause  error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit status %d", e.status)
	}
	return e.cause.Error()
}

func (e *exitError) Unwrap() error { return e.cause }

func exitf(status int, format string, args ...any) error {
	return &exitError{status, fmt.Errorf(format, args...)}
}

func usagef(format string, args ...any) error { return exitf(exitUsage, format, args...) }

// execute runs the command line, prints its error, and returns the exit status.
func execute(ctx context.Context, root *cobra.Command) int {
	started := false
	onRun(root, func() { started = true })
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case !started:
		// Cobra's own errors are untyped, and all are about flags and arguments.
		notef(root, "berth: %s\nSee \"%s --help\".", err, command.CommandPath())
		return exitUsage
	case ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) && !errors.As(err, new(*exitError)):
		return exitInterrupted
	}
	return reportError(root, err)
}

func onRun(command *cobra.Command, notify func()) {
	if run := command.RunE; run != nil {
		command.RunE = func(cmd *cobra.Command, args []string) error {
			notify()
			return run(cmd, args)
		}
	}
	for _, child := range command.Commands() {
		onRun(child, notify)
	}
}

var badRequestStatuses = []int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}

func reportError(cmd *cobra.Command, err error) int {
	if exit, ok := errors.AsType[*exitError](err); ok {
		if exit.cause != nil {
			notef(cmd, "berth: %s", err)
		}
		return exit.status
	}
	if problems, ok := errors.AsType[model.Problems](err); ok && len(problems) > 0 {
		printProblems(cmd, problems)
		return exitUsage
	}
	notef(cmd, "berth: %s", err)
	if refusal, ok := errors.AsType[*client.Error](err); ok && slices.Contains(badRequestStatuses, refusal.Status) {
		return exitUsage
	}
	return exitFailed
}

func printProblems(cmd *cobra.Command, problems model.Problems) {
	for _, p := range problems {
		p.File, p.Path, p.Message, p.Hint = render.Escape(p.File), render.Escape(p.Path), render.Escape(p.Message), render.Escape(p.Hint)
		notef(cmd, "%s", p)
	}
}

// notef writes a line of progress or a warning to stderr, with control characters escaped.
func notef(cmd *cobra.Command, format string, args ...any) {
	// There is nowhere left to report a failure to write here.
	_, _ = io.WriteString(cmd.ErrOrStderr(), render.EscapeLines(fmt.Sprintf(format, args...))+"\n")
}
