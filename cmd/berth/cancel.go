package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/render"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
)

func newCancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel ID... | --label KEY[=VALUE]",
		Short: "Cancel jobs",
		Long: `Cancel jobs for good. A running job gets SIGTERM, and SIGKILL after its grace;
"berth wait" returns once it has stopped. A finished job stays as it is.

An array's id cancels all its children, and 42:7 cancels one. --label cancels
your own active jobs that have the labels, or those of --user.`,
		Example: `  berth cancel 42 43
  berth cancel last
  berth cancel --label sweep=lr`,
	}
	var filter client.JobFilter
	cmd.Flags().StringArrayVar(&filter.Labels, "label", nil, "cancel the jobs with this label: `KEY[=VALUE]` (repeatable)")
	cmd.Flags().StringVar(&filter.User, "user", "", "with --label, whose jobs to cancel (default yours)")
	out := addOutputFlag(cmd)
	cmd.Args = func(cmd *cobra.Command, ids []string) error {
		switch {
		case len(filter.Labels) > 0 && len(ids) > 0:
			return errors.New("give ids or --label, not both")
		case len(filter.Labels) > 0:
			return nil
		case filter.User != "":
			return errors.New("--user needs --label")
		}
		return arguments(1, -1)(cmd, ids)
	}
	cmd.RunE = connected(func(cmd *cobra.Command, berth *client.Client, ids []string) (err error) {
		if len(ids) == 0 {
			if ids, err = labelledJobs(cmd.Context(), berth, filter); err != nil {
				return err
			} else if len(ids) == 0 {
				notef(cmd, "No active job matches.")
			}
		}
		return changeEach(cmd, out, ids, func(id string) (model.Job, error) { return berth.Cancel(cmd.Context(), id) }, render.Outcome)
	})
	return cmd
}

// labelledJobs lists the newest first, so that no job starts, or fails for its dependency, because an older one was cancelled.
func labelledJobs(ctx context.Context, berth *client.Client, filter client.JobFilter) (ids []string, err error) {
	if filter.User == "" {
		me, err := berth.Whoami(ctx)
		if err != nil {
			return nil, err
		}
		filter.User = me.User
	}
	jobs, err := berth.Jobs(ctx, filter)
	for _, job := range slices.Backward(jobs) {
		ids = append(ids, job.ID)
	}
	return ids, err
}
