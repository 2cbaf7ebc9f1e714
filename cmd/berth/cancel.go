package main

import (
	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/render"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
)

func newCancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel ID...",
		Short: "Cancel jobs",
		Long: `Cancel jobs for good. A running job gets SIGTERM, and SIGKILL after its grace;
"berth wait" returns once it has stopped. A finished job stays as it is.`,
		Example: `  berth cancel 42 43
  berth cancel last`,
		Args: arguments(1, -1),
	}
	out := addOutputFlag(cmd)
	cmd.RunE = connected(func(cmd *cobra.Command, berth *client.Client, ids []string) error {
		return changeEach(cmd, out, ids, func(id string) (model.Job, error) { return berth.Cancel(cmd.Context(), id) }, render.Outcome)
	})
	return cmd
}
