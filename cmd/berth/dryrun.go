package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/render"
	"github.com/berth-scheduler/berth/internal/manifest"
	"github.com/berth-scheduler/berth/pkg/client"
)

// printDryRuns judges each job alone against the cluster as it is.
func printDryRuns(cmd *cobra.Command, berth *client.Client, documents []manifest.Document, out *output) error {
	runs, err := berth.DryRunBatch(cmd.Context(), specsOf(documents))
	if err != nil {
		return locateRefusal(err, "jobs", documents)
	}
	reports := make([]string, len(runs))
	for i, run := range runs {
		about := "dry run"
		if reports[i] = render.Why(run.Explanation, time.Now()); len(runs) > 1 {
			about = strings.TrimSpace(fmt.Sprintf("dry run %d of %d %s", i+1, len(runs), render.Escape(documents[i].Job.Name)))
			reports[i] = "# " + about + "\n" + reports[i]
		}
		warn(cmd, about, run.Warnings)
	}
	switch {
	case out.json():
		return printOneOrMany(cmd, runs)
	case out.quiet:
		return nil
	}
	return printText(cmd, strings.Join(reports, "\n"))
}
