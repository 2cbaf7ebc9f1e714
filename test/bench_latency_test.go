package test

import (
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

// quietTime lets the writes that follow one sample finish, so that the next meets an idle cluster.
const quietTime = 20 * time.Millisecond

// BenchmarkStartLatency runs from just before a submission to the task's own reading of the clock.
// The floor starts the same command with os/exec.
func BenchmarkStartLatency(b *testing.B) {
	b.Run("cli", func(b *testing.B) {
		c := harness.Start(b, benchFleet)
		measureStarts(b, func(command []string) {
			requireSuccess(b, c, c.Submit(append([]string{"--"}, command...)...))
		})
	})
	b.Run("http", func(b *testing.B) {
		c := harness.Start(b, benchFleet)
		measureStarts(b, func(command []string) {
			job, err := c.Client.Submit(b.Context(), &model.JobSpec{Command: command}, "")
			require.NoError(b, err)
			requireSuccess(b, c, job.ID)
		})
	})
	b.Run("floor", func(b *testing.B) {
		measureStarts(b, func(command []string) {
			require.NoError(b, exec.CommandContext(b.Context(), command[0], command[1:]...).Run())
		})
	})
}

func measureStarts(b *testing.B, runToEnd func(command []string)) {
	b.Helper()
	clock := newTaskClock(b)
	sample := func() time.Duration {
		time.Sleep(quietTime)
		began := time.Now()
		runToEnd(clock.script(stampCommand))
		return clock.next().Sub(began)
	}
	sample() // The first task also starts the node's supervisor.
	var samples []time.Duration
	for b.Loop() {
		samples = append(samples, sample())
	}
	reportLatencies(b, samples)
}

// BenchmarkHandoff runs from the last act of the task that holds every GPU to the first act of the one that waits for them.
func BenchmarkHandoff(b *testing.B) {
	c := harness.Start(b, benchFleet)
	clock, gate := newTaskClock(b), openFIFO(b)
	spec := wholeNodeJob(clock.script(stampCommand+`; read line <"$2"; `+stampCommand, gate.Name())...)
	_, err := c.Client.Submit(b.Context(), spec, "")
	require.NoError(b, err)
	clock.next()
	var samples []time.Duration
	for b.Loop() {
		waiter, err := c.Client.Submit(b.Context(), spec, "")
		require.NoError(b, err)
		require.Equal(b, model.Queued, waiter.State)
		time.Sleep(quietTime)
		_, err = gate.WriteString("\n")
		require.NoError(b, err)
		freed := clock.next()
		samples = append(samples, clock.next().Sub(freed))
	}
	reportLatencies(b, samples)
}

// requireSuccess waits without polling, which would take processor time from what is measured.
func requireSuccess(b *testing.B, c *harness.Cluster, id string) model.Job {
	b.Helper()
	job, err := c.Client.Wait(b.Context(), id)
	require.NoError(b, err)
	require.Equal(b, model.Succeeded, job.State, "job %s: %+v", id, job.Reason)
	return job
}
