package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
)

func newResumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume NAME...",
		Short: "Open drained nodes to new work, and bring their GPUs back into service",
		Long: `Open drained nodes to new work, and ask for their faulty GPUs back. The agent checks
each such card again, and one that is still faulty stays out of service.
With --gpu, only those cards are asked for, and a drain goes on.`,
		Example: `  berth node resume g5-0
  berth node resume g5-0 --gpu 3`,
		Args: arguments(1, -1),
	}
	gpus := cmd.Flags().IntSlice("gpu", nil, "the `index` of a card to bring back (repeatable; default all)")
	out := addOutputFlag(cmd)
	cmd.RunE = connected(func(cmd *cobra.Command, berth *client.Client, names []string) error {
		var stillOut error
		err := changeEach(cmd, out, names, func(name string) (model.Node, error) {
			node, err := berth.ResumeNode(cmd.Context(), name, *gpus...)
			if err == nil {
				node, err = awaitCheckOfGPUs(cmd.Context(), berth, node)
			}
			if slices.ContainsFunc(node.Faults, func(f model.GPUFault) bool { return len(*gpus) == 0 || slices.Contains(*gpus, f.GPU) }) {
				stillOut = &exitError{status: exitFailed}
			}
			return node, err
		}, describeNode)
		return errors.Join(err, stillOut)
	})
	return cmd
}

// awaitCheckOfGPUs returns the node once its agent has answered for every resumed card, or has had time to.
func awaitCheckOfGPUs(ctx context.Context, berth *client.Client, node model.Node) (model.Node, error) {
	const patience, pause = 30 * time.Second, 100 * time.Millisecond
	var err error
	unchecked := func(f model.GPUFault) bool { return f.Resumed }
	for giveUp := time.Now().Add(patience); err == nil && node.State != model.NodeLost && slices.ContainsFunc(node.Faults, unchecked) && time.Now().Before(giveUp); {
		time.Sleep(pause)
		node, err = berth.Node(ctx, node.Name)
	}
	return node, err
}
