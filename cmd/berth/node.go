package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/render"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
)

func newNodeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "node drain|interrupt|resume NAME...",
		Short: "Take nodes out of service, and back",
		Example: `  berth node drain g5-0 --deadline 2h
  berth node resume g5-0`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef(`say "node drain NAME", "node interrupt NAME" or "node resume NAME"; "berth nodes" lists them`)
		},
	}
	cmd.AddCommand(newDrainCommand(), newInterruptCommand(), newResumeCommand())
	return cmd
}

func newDrainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain NAME...",
		Short: "Close nodes to new work, and empty them",
		Long: `Close nodes to new work, and empty them as the contracts of their jobs end.
With --deadline, whatever still runs after that long is stopped, contract or not.`,
		Example: `  berth node drain g5-0 g5-1
  berth node drain g5-0 --deadline 0s`,
		Args: arguments(1, -1),
	}
	var limit time.Duration
	addDurationFlag(cmd, &limit, "deadline", "stop what still runs after this long (default no limit)")
	out := addOutputFlag(cmd)
	cmd.RunE = connected(func(cmd *cobra.Command, berth *client.Client, names []string) error {
		var deadline *model.Duration
		if cmd.Flags().Changed("deadline") {
			deadline = new(model.Duration(limit))
		}
		return changeEach(cmd, out, names, func(name string) (model.Node, error) { return berth.DrainNode(cmd.Context(), name, deadline) }, describeNode)
	})
	return cmd
}

func newInterruptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "interrupt NAME...",
		Short: "Pass on a spot notice",
		Long: `Say that nodes are about to be taken back. They are closed to new work, and their
jobs are stopped at once and queued again, at no cost to their retries.`,
		Example: "  berth node interrupt spot-3",
		Args:    arguments(1, -1),
	}
	out := addOutputFlag(cmd)
	cmd.RunE = connected(func(cmd *cobra.Command, berth *client.Client, names []string) error {
		return changeEach(cmd, out, names, func(name string) (model.Node, error) { return berth.InterruptNode(cmd.Context(), name) }, describeNode)
	})
	return cmd
}

func describeNode(node model.Node) string {
	text := fmt.Sprintf("node %s is %s", node.Name, node.State)
	if len(node.Jobs) > 0 {
		text += ", with " + render.Count(len(node.Jobs), "job")
	}
	return strings.Join(append([]string{text}, render.Faults(node)...), "; ")
}
