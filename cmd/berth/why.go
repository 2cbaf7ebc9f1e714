package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/render"
	"github.com/berth-scheduler/berth/pkg/client"
)

func newWhyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why ID",
		Short: "Explain why a job waits",
		Long: `Explain why a job waits: for each preference, how every node stands against it;
then its budget's rank, the nodes held for it, and when it may start. An array is
explained by its next child.`,
		Example: `  berth why 42
  berth why last -o json`,
		Args: arguments(1, 1),
	}
	out := addOutputFlag(cmd)
	cmd.RunE = connected(func(cmd *cobra.Command, berth *client.Client, args []string) error {
		explanation, err := berth.Why(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if out.json() {
			return render.JSON(cmd.OutOrStdout(), explanation)
		}
		job, err := berth.Job(cmd.Context(), explanation.Job)
		if err != nil {
			return err
		}
		if job.Array != nil {
			return printText(cmd, render.WhyArray(explanation, job, time.Now()))
		}
		return printText(cmd, render.Why(explanation, time.Now()))
	})
	return cmd
}
