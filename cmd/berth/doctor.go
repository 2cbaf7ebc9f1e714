package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/config"
	"github.com/berth-scheduler/berth/cmd/berth/internal/render"
	"github.com/berth-scheduler/berth/services/nodeagent"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine can be a node",
		Long: `Check the NVIDIA driver, each GPU, MPS, Docker and cgroups, and say what to fix.
If a GPU is free, run a real task on a share of it.

It needs no cluster, and is safe beside a running agent. Run it as the agent's
user. The exit status is 1 if something is broken.`,
		Example: `  sudo berth agent doctor
  berth agent doctor --config agent.yaml -o json`,
		Args: arguments(0, 0),
	}
	file := cmd.Flags().String("config", "", "the agent's config file, for its settings (default: none)")
	dataDir := cmd.Flags().String("data-dir", defaultAgentDir(), "the agent's data directory, which has the faults that it has found")
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var agent config.Agent
		if *file != "" {
			if err := readConfig(cmd, *file, &agent); err != nil {
				return err
			}
		}
		checks := nodeagent.Doctor(cmd.Context(), nodeagent.Config{DataDir: *dataDir, Tasks: agent.Tasks, GPUs: agent.GPUs})
		switch {
		case cmd.Context().Err() != nil:
			return cmd.Context().Err()
		case out.json():
			err = render.JSONList(cmd.OutOrStdout(), checks)
		default:
			err = printText(cmd, describeChecks(checks))
		}
		if err == nil && slices.ContainsFunc(checks, nodeagent.Check.Failed) {
			return &exitError{status: exitFailed}
		}
		return err
	}
	return cmd
}

func describeChecks(checks []nodeagent.Check) string {
	const row = "%-8s %-12s %s\n"
	var text strings.Builder
	for _, check := range checks {
		fmt.Fprintf(&text, row, check.Status, check.Name, render.Escape(check.Detail))
		if check.Fix != "" {
			fmt.Fprintf(&text, row, "", "", "fix: "+render.Escape(check.Fix))
		}
	}
	return text.String()
}
