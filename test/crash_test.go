package test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

func TestKillsUnderLoadLoseNothingAndRepeatNothing(t *testing.T) {
	t.Parallel()
	c, work := harness.Start(t, uniformFleet("n", 2, 4)), harness.NewWorkdir(t)
	load := startSubmitters(t, c.Client, work.Job(recordRun))
	for range 4 {
		load.awaitMore(t, 30)
		c.Kill()
		c.Restart()
		load.client.Store(c.Client)
	}
	load.awaitMore(t, 10)
	ids := load.finish(t, c)

	assert.ElementsMatch(t, ids, work.Words("runs"))
	requireOneCleanRunEach(t, c, ids)
}

func TestTasksOutliveAKilledClusterWithTheirOutputAndExitCodes(t *testing.T) {
	t.Parallel()
	c, work := harness.Start(t, uniformFleet("n", 1, 1)), harness.NewWorkdir(t)
	endsMeanwhile := c.Submit(work.Args(recordRun + `; echo before; await down; echo during; echo x > ended; exit 3`)...)
	endsLater := c.Submit(work.Args(recordRun + `; echo before; await down; echo during; echo x > wrote; await up; echo after >&2; exit 7`)...)
	c.Await(endsMeanwhile, model.Running)
	c.Await(endsLater, model.Running)

	c.Kill()
	work.Touch("down")
	work.Await("ended")
	work.Await("wrote")
	c.Restart()
	assert.Equal(t, new(3), c.Await(endsMeanwhile, model.Failed).ExitCode)
	assert.Equal(t, model.Running, c.Job(endsLater).State)
	work.Touch("up")
	assert.Equal(t, new(7), c.Await(endsLater, model.Failed).ExitCode)

	assert.Equal(t, "before\nduring", c.Must("logs", endsMeanwhile))
	assert.Equal(t, "before\nduring\nafter", c.Must("logs", endsLater))
	assert.ElementsMatch(t, []string{endsMeanwhile, endsLater}, work.Words("runs"))
}
