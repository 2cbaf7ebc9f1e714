package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/pkg/model"
)

func newDeleteCommand() *cobra.Command {
	kinds := append(model.StoredKinds(), kindNode)
	cmd := &cobra.Command{
		Use:   "delete KIND NAME...",
		Short: "Delete resources, or forget nodes",
		Long: `Delete resources that nothing uses, or forget nodes that run nothing. A node whose
agent is still running joins again. A job definition is deleted with all its
revisions, unless it is given as NAME:REVISION.

The kinds, in any case and singular or plural, are ` + strings.Join(kinds, ", ") + ".",
		Example: `  berth delete queue research
  berth delete node g5-3`,
		Args: arguments(2, -1),
	}
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		kind, err := parseKind(args[0], kinds)
		if err != nil {
			return err
		}
		berth, err := connect(cmd)
		if err != nil {
			return err
		}
		return changeEach(cmd, out, args[1:], func(name string) (model.Change, error) {
			change := model.Change{Kind: kind, Name: name, Result: "deleted"}
			if kind == kindNode {
				return change, berth.RemoveNode(cmd.Context(), name)
			}
			return change, berth.DeleteResource(cmd.Context(), kind, name)
		}, describeChange)
	}
	return cmd
}
