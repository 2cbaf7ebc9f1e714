package test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/events"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

const (
	nodelessFleet = `{kind: Fleet, name: main, nodes: []}`
	leadingLine   = `"message":"leading"`
)

func TestASubmissionWithNoMatcherUpIsStoredAndRunsLater(t *testing.T) {
	t.Parallel()
	c, work := harness.Start(t, uniformFleet("n", 1, 1), "--without", "matcher"), harness.NewWorkdir(t)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	_, err := c.Client.Submit(ctx, work.Job(recordRun), "early")
	require.Equal(t, &client.UnconfirmedError{Key: "early"}, err)
	c.Kill()
	c.Restart("--without", "matcher")

	c.Serve("matcher")
	id := work.Await("runs")
	job, err := c.Client.Submit(t.Context(), work.Job(recordRun), "early")
	require.NoError(t, err)
	assert.Equal(t, id, job.ID)
	requireOneCleanRunEach(t, c, []string{id})
}

func TestAStandbyTakesOverFromAKilledOrFrozenMatcher(t *testing.T) {
	t.Parallel()
	c, work := harness.Start(t, uniformFleet("n", 2, 4), "--without", "matcher"), harness.NewWorkdir(t)
	first := c.Serve("matcher")
	first.AwaitOutput(leadingLine)
	second := c.Serve("matcher")
	throughout := c.Submit(work.Args(recordRun + "; await finish")...)
	load := startSubmitters(t, c.Client, work.Job(recordRun))
	load.awaitMore(t, 20)

	first.Kill()
	second.AwaitOutput(leadingLine)
	load.awaitMore(t, 20)

	second.Signal(syscall.SIGSTOP)
	third := c.Serve("matcher")
	third.AwaitOutput(leadingLine)
	load.awaitMore(t, 20)
	second.Signal(syscall.SIGCONT)
	load.awaitMore(t, 20)

	// The thawed matcher has to have become a standby again for this to go on.
	third.Stop()
	load.awaitMore(t, 20)
	work.Touch("finish")
	ids := append(load.finish(t, c), c.Await(throughout, model.Succeeded).ID)
	assert.ElementsMatch(t, ids, work.Words("runs"))
	requireOneCleanRunEach(t, c, ids)
}

func TestARestartedAgentAdoptsItsTasks(t *testing.T) {
	t.Parallel()
	c, work, dir := harness.Start(t, nodelessFleet), harness.NewWorkdir(t), harness.ScratchDir(t)
	agent := c.Agent(dir, uniformFleet("n", 1, 1))
	id := c.Submit(work.Args(recordRun + "; echo before; await finish; echo after; exit 5")...)
	c.Await(id, model.Running)

	agent.Kill()
	c.Agent(dir, uniformFleet("n", 1, 1))
	work.Touch("finish")
	job := c.Await(id, model.Failed)
	assert.Equal(t, new(5), job.ExitCode)
	assert.Len(t, job.Attempts, 1)
	assert.Equal(t, "before\nafter", c.Must("logs", id))
	assert.Equal(t, []string{id}, work.Words("runs"))
}

func TestALostNodeIsCleanedBeforeItIsUsedAgain(t *testing.T) {
	t.Parallel()
	c, work, dir := harness.Start(t, nodelessFleet), harness.NewWorkdir(t), harness.ScratchDir(t)
	agent := c.Agent(dir, uniformFleet("away", 1, 1))
	id := c.Submit(work.Args(`trap '' TERM; echo $$ > pid$BERTH_ATTEMPT; await finish`, "--gpus", "1", "--grace", "1s")...)
	c.Await(id, model.Running)
	orphan, err := strconv.Atoi(work.Await("pid1"))
	require.NoError(t, err)

	agent.Kill()
	c.MustApply(`{kind: Settings, node_lease: 1s}`)
	c.AwaitNode("away-0", model.NodeLost)
	c.MustApply(`{kind: Settings, node_lease: 5m}`)
	c.Agent(harness.ScratchDir(t), uniformFleet("spare", 1, 1))
	job := c.Await(id, model.Running)
	require.Equal(t, []model.Outcome{model.OutcomeLost, model.OutcomeRunning}, attemptOutcomes(job))
	assert.Equal(t, "spare-0", job.Attempts[1].Tasks[0].Node)
	require.NoError(t, syscall.Kill(orphan, 0), "the first attempt's process has gone on")

	next := c.Submit(work.Args("! kill -0 $(cat pid1)", "--gpus", "1")...)
	assert.Equal(t, model.Queued, c.Job(next).State)
	c.Agent(dir, uniformFleet("away", 1, 1))
	assert.Equal(t, "away-0", c.Await(next, model.Succeeded).Attempts[0].Tasks[0].Node)
	work.Touch("finish")
	assert.Len(t, c.Await(id, model.Succeeded).Attempts, 2)
}

func TestAnotherFleetRetiresTheOldNodes(t *testing.T) {
	t.Parallel()
	old := harness.Start(t, uniformFleet("old", 2, 1))
	old.Await(old.Submit("--", "true"), model.Succeeded)
	old.Stop()

	c := harness.StartIn(t, old.Dir, uniformFleet("new", 1, 1))
	assert.Equal(t, "new-0", c.Must("nodes", "-q"))
	assert.Equal(t, "new-0", c.Await(c.Submit("--", "true"), model.Succeeded).Attempts[0].Tasks[0].Node)
	assert.Len(t, c.AwaitEvents(events.AuditStream, events.NodeRemoved, 2), 2)
}

func TestDevKeepsItsFilesPrivateAndRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, nodelessFleet)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = taken.Close() }()
	fleet := harness.WriteFile(t, "fleet.yaml", nodelessFleet)

	for _, mistake := range []struct {
		flag, value string
		status      int
		message     string
	}{
		{"--data-dir", c.Dir, 1, "another berth dev is using " + c.Dir},
		{"--listen", taken.Addr().String(), 1, "address already in use"},
		{"--nats-listen", taken.Addr().String(), 1, "address already in use"},
		{"--listen", "0.0.0.0:0", 2, "not a loopback address"},
		{"--nats-listen", ":0", 2, "not a loopback address"},
		{"--without", "macher", 2, `"macher" is not one of`},
	} {
		result := harness.Run(t, nil, "", "dev", "--fleet", fleet, "--data-dir", harness.ScratchDir(t),
			"--listen", "127.0.0.1:0", "--nats-listen", "127.0.0.1:0", mistake.flag, mistake.value)
		lines := strings.Split(strings.TrimSpace(result.Stderr), "\n")
		assert.Equal(t, mistake.status, result.Status, result.Stderr)
		assert.Contains(t, strings.Join(lines[max(len(lines)-2, 0):], "\n"), mistake.message)
	}

	for _, name := range []string{"context.json", "server.yaml", "agent.yaml", "dev.json"} {
		file, err := os.Stat(filepath.Join(c.Dir, name))
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), file.Mode(), name)
	}
	assert.Empty(t, listedJobIDs(t, c), "the first cluster still answers")
	c.Stop()
	assert.NoFileExists(t, c.ContextFile)
}
