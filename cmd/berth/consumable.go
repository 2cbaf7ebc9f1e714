package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/render"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
)

func newConsumableCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "consumable add|remove NAME N",
		Short: "Change the total of a consumable",
		Example: `  berth consumable add licence 2
  berth consumable remove licence 1`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef(`say "consumable add NAME N" or "consumable remove NAME N"; "berth get consumables" lists them`)
		},
	}
	cmd.AddCommand(newAdjustCommand("add", "Add units to a consumable", 1), newAdjustCommand("remove", "Take units from a consumable; running jobs keep theirs", -1))
	return cmd
}

func newAdjustCommand(verb, short string, sign int64) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NAME N", Short: short, Example: "  berth consumable " + verb + " licence 2", Args: arguments(2, 2)}
	out := addOutputFlag(cmd)
	cmd.RunE = connected(func(cmd *cobra.Command, berth *client.Client, args []string) error {
		units, err := parseUnits(args[1])
		if err != nil || units < 1 {
			return usagef("%q is not a number of units, from 1 up", args[1])
		}
		c, err := berth.AdjustConsumable(cmd.Context(), args[0], sign*units)
		switch problems, refused := errors.AsType[model.Problems](err); {
		case refused:
			return usagef("%s", problems[0].Message)
		case noteStored(cmd, "consumable "+verb, err):
			return nil
		case err != nil:
			return err
		case out.json():
			return render.JSON(cmd.OutOrStdout(), model.Object{Resource: &c})
		}
		return printText(cmd, render.Escape(fmt.Sprintf("consumable %s has a total of %d, with %d available", c.Name, c.Total, c.Status.Available))+"\n")
	})
	return cmd
}
