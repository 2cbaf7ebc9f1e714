package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/render"
	"github.com/berth-scheduler/berth/pkg/client"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status ID",
		Short: "Show a job and its attempts",
		Long: `Show a job and each attempt: where it ran, which preferences it skipped and why,
and who displaced it if it was preempted. An array has the counts of its children,
whose ids are 42:0, 42:1 and so on. The id "last" is your newest job.`,
		Example: `  berth status 42
  berth status last -o json`,
		Args: arguments(1, 1),
	}
	out := addOutputFlag(cmd)
	cmd.RunE = connected(func(cmd *cobra.Command, berth *client.Client, args []string) error {
		job, err := berth.Job(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if out.json() {
			return render.JSON(cmd.OutOrStdout(), job)
		}
		return printText(cmd, render.Status(job, time.Now()))
	})
	return cmd
}
