package test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/pkg/events"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

// twoTypeFleet has one big node, and three small ones of which only those in zone b can make a pair.
const twoTypeFleet = `
kind: Fleet
name: main
nodes:
  - {name: big, count: 1, instance_type: big, zone: a, gpus: 4, gpu_model: H100, gpu_memory: 80GiB, cpus: 8, memory: 32GiB}
  - {name: lone, count: 1, instance_type: small, zone: a, gpus: 2, gpu_model: A10G, gpu_memory: 24GiB, cpus: 8, memory: 32GiB}
  - {name: pair, count: 2, instance_type: small, zone: b, gpus: 2, gpu_model: A10G, gpu_memory: 24GiB, cpus: 8, memory: 32GiB}
`

func TestAnIdleClusterWithWaitingJobsMakesNoRounds(t *testing.T) {
	t.Parallel()
	c, work := harness.Start(t, uniformFleet("n", 1, 1), "--log-level", "debug"), harness.NewWorkdir(t)
	rounds := func() int { return strings.Count(c.Output(), `"message":"round"`) }
	c.Await(c.Submit(work.Args("await finish", "--gpus", "1")...), model.Running)
	waiting := c.Submit("--gpus", "1", "--", "true")
	c.Submit("--gpus", "64", "--", "true")
	c.MustApply(`{kind: Settings, node_lease: 3s}`)
	// The ledger's report of the last change makes the last round.
	c.AwaitRecorded(harness.Position(t, c.AwaitEvents(events.AuditStream, events.ResourceApplied, 1)[0]).Round)

	idle := rounds()
	require.Positive(t, idle)
	assert.Equal(t, model.ReasonCapacity, c.Job(waiting).Reason.Code)
	c.Must("why", waiting)
	heartbeats, err := c.Insider().SubscribeSync(nodelink.AllHeartbeats)
	require.NoError(t, err)
	const beatsInTwoLeases = 12
	for range beatsInTwoLeases {
		_, err := heartbeats.NextMsg(harness.Patience)
		require.NoError(t, err)
	}
	assert.Equal(t, idle, rounds())

	work.Touch("finish")
	c.Await(waiting, model.Succeeded)
	harness.Eventually(t, "a round is logged", func() bool { return rounds() > idle })
}

func TestPreferencesAreTriedInOrderAndPublished(t *testing.T) {
	t.Parallel()
	c, work := harness.Start(t, twoTypeFleet), harness.NewWorkdir(t)
	outsider := c.Outsider()
	live, err := outsider.SubscribeSync("berth.selection.default")
	require.NoError(t, err)
	require.NoError(t, outsider.Flush())
	submit := func(flags ...string) string {
		const script = `echo $BERTH_NODE $BERTH_INSTANCE_TYPE $BERTH_NODE_COUNT $CUDA_VISIBLE_DEVICES > $BERTH_JOB_ID.$BERTH_NODE_RANK; await end$BERTH_JOB_ID`
		return c.Submit(work.Args(script, append(flags, "--prefer", "big:1", "--prefer", "small:2")...)...)
	}
	seenBy := func(task string) []string {
		work.Await(task)
		return work.Words(task)
	}

	first, fallback, waiter := submit(), submit(), submit()
	assert.Equal(t, []string{"big-0", "big", "1", "0,1,2,3"}, seenBy(first+".0"))
	gang := c.Await(fallback, model.Running).Attempts[0].Tasks
	require.Len(t, gang, 2)
	assert.ElementsMatch(t, []string{"pair-0", "pair-1"}, []string{gang[0].Node, gang[1].Node})
	for rank, task := range gang {
		assert.Equal(t, []string{task.Node, "small", "2", "0,1"}, seenBy(fallback+"."+strconv.Itoa(rank)))
	}
	assert.Equal(t, model.Queued, c.Job(waiter).State)
	for _, limit := range []string{"0s", "300ms"} {
		expired := c.Await(submit("--max-pending", limit), model.Failed)
		assert.Equal(t, model.ReasonMaxPendingExceeded, expired.Reason.Code)
		assert.Empty(t, expired.Attempts)
	}
	work.Touch("end" + fallback)
	late := c.Await(waiter, model.Running)
	assert.InDelta(t, late.Attempts[0].PlacedAt.Sub(late.SubmittedAt).Seconds(), late.Selection.WaitedSeconds, 1e-6)
	assert.GreaterOrEqual(t, late.Selection.WaitedSeconds, 0.3)

	stored := c.AwaitEvents(events.SelectionStream, events.JobSelected, 3)
	require.Len(t, stored, 3)
	for i, want := range []struct {
		job, instanceType string
		preference, count float64
	}{{first, "big", 1, 1}, {fallback, "small", 2, 2}, {waiter, "small", 2, 2}} {
		msg, err := live.NextMsg(harness.Patience)
		require.NoError(t, err)
		heard, err := events.Decode(nil, msg.Data)
		require.NoError(t, err)
		assert.Equal(t, stored[i].String(), heard.String())
		assert.Equal(t, want.job, heard.Subject())
		data := harness.Data[map[string]any](t, heard)
		assert.Subset(t, data, map[string]any{
			"preference": want.preference, "instance_type": want.instanceType, "count": want.count, "waited_s": c.Job(want.job).Selection.WaitedSeconds,
		})
		assert.Len(t, data["skipped"], int(want.preference)-1)
		for _, skipped := range harness.Data[events.Selection](t, heard).Skipped {
			assert.Equal(t, "big", skipped.InstanceType)
			assert.Equal(t, model.ReasonCapacity, skipped.Reason.Code)
		}
	}
}

func TestFractionsShareACard(t *testing.T) {
	t.Parallel()
	c, work := harness.Start(t, uniformFleet("n", 1, 2)), harness.NewWorkdir(t)
	submit := func(gpus string) string {
		return c.Submit(work.Args(`echo $CUDA_VISIBLE_DEVICES > $BERTH_JOB_ID; await finish`, "--gpus", gpus)...)
	}
	half, quarter, whole, tooMuch := submit("0.5"), submit("0.25"), submit("1"), submit("0.5")
	assert.Equal(t, work.Await(half), work.Await(quarter))
	assert.NotEqual(t, work.Await(half), work.Await(whole))
	assert.Equal(t, model.Queued, c.Job(tooMuch).State)
	c.Must("cancel", quarter)
	assert.Equal(t, work.Await(half), work.Await(tooMuch))
}

func TestTheAuditStreamNamesActorsAndHidesTheEnvironment(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, uniformFleet("n", 1, 1))
	id := c.Submit("--env", "HF_TOKEN=very-private", "--", "sleep", "600")
	c.Await(id, model.Running)
	c.Must("cancel", id)
	c.AwaitEvents(events.AuditStream, events.JobCancelled, 1)

	actors := map[string]string{}
	for _, e := range c.Stream(events.AuditStream) {
		assert.NotContains(t, string(e.Data()), "very-private")
		actors[e.Type()] = harness.Data[events.Cause](t, e).Actor
		assert.NotEmpty(t, actors[e.Type()], e.Type())
		if e.Type() == events.JobSubmitted {
			assert.Equal(t, []string{"HF_TOKEN"}, harness.Data[events.Submission](t, e).EnvNames)
		}
	}
	assert.Subset(t, actors, map[string]string{
		events.NodeJoined: "node:n-0", events.JobSubmitted: "dev", events.JobSelected: "service:matcher",
		events.TaskStarted: "node:n-0", events.JobStopping: "dev",
	})
}
