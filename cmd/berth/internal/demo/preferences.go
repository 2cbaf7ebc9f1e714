package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/cmd/berth/internal/render"
	"github.com/berth-scheduler/berth/pkg/model"
)

// flexibleJob runs on the one H100 node, or else on both L4 nodes, until it is cancelled.
func flexibleJob(name string) string {
	return "name: " + name + `
command: [sleep, "600"]
preferences:
  - {instance_type: ml.p5.48xlarge, count: 1}
  - {instance_type: ml.g6.48xlarge, count: 2}
`
}

// tellPreferences needs an idle cluster, and leaves it full.
func tellPreferences(ctx context.Context, t *tour) error {
	nodes, err := t.berth.Nodes(ctx)
	if err != nil {
		return fmt.Errorf("list the nodes: %w", err)
	}
	t.say("This is a temporary cluster of %s on this machine. Its GPUs are simulated, and its jobs are real processes.", render.Count(len(nodes), "node"))
	t.table("berth nodes", render.Nodes(nodes, time.Now(), false))

	t.say("A job lists the hardware that it can use, in order. The cluster is idle, so this one gets its first choice.")
	first, err := t.start(ctx, flexibleJob("first-choice"))
	if err != nil {
		return err
	}
	if _, err := t.why(ctx, first.ID); err != nil {
		return err
	}
	if err := expect(runsOn(first, 1, 1), "job %s on preference 1, with one node", first.ID); err != nil {
		return err
	}

	t.say("The H100 node is now taken. The same list falls back to two L4 nodes, and Berth records why.")
	second, err := t.start(ctx, flexibleJob("fallback"))
	if err != nil {
		return err
	}
	if _, err := t.why(ctx, second.ID); err != nil {
		return err
	}
	skipped := second.Selection.Skipped
	return expect(runsOn(second, 2, 2) && len(skipped) == 1 && skipped[0].Reason.Code == model.ReasonCapacity,
		"job %s on preference 2, with two nodes, for want of capacity on preference 1", second.ID)
}

// runsOn is about the first attempt of a job that has started.
func runsOn(job model.Job, preference, nodes int) bool {
	attempt := job.Attempts[0]
	return attempt.Selection.Preference == preference && len(attempt.Tasks) == nodes
}
