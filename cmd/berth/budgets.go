package main

import (
	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/render"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
)

func newBudgetsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "budgets",
		Short: "Show how each budget stands",
		Long: `Show each policy's tree of budgets, over the policy's window.

SHARE is the budget's part of the whole policy. ALLOCATION, USED and BALANCE are
GPU-hours, or CPU-hours if the policy meters CPUs. RATIO is used plus pledged
contract time, over allocation: the queue is sorted by it, and the leaf of RANK 1
is served first.`,
		Example: `  berth budgets
  berth budgets -o json`,
		Args: arguments(0, 0),
	}
	out := addOutputFlag(cmd, formatWide).withHeadersFlag(cmd).withQuietFlag(cmd, "names")
	cmd.RunE = connected(func(cmd *cobra.Command, berth *client.Client, _ []string) error {
		budgets, err := berth.Budgets(cmd.Context())
		if err != nil {
			return err
		}
		if len(budgets) == 0 && !out.json() && !out.quiet {
			notef(cmd, `There are no budgets; "berth apply" adds a Policy.`)
		}
		return printList(cmd, out, budgets, func(b model.BudgetStatus) string { return b.Name },
			func() *render.Table { return render.Budgets(budgets, out.wide()) })
	})
	return cmd
}
