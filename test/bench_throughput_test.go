package test

import (
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

// BenchmarkThroughput runs batches of /bin/true, each from its submission to its last exit as the node saw it.
// The floor starts as many with os/exec, as many at a time. The two take turns, so that noise meets both.
func BenchmarkThroughput(b *testing.B) {
	const batchSize = 10 * benchCPUs
	c := harness.Start(b, benchFleet)
	requireSuccess(b, c, c.Submit("--", "/bin/true")) // The first task also starts the node's supervisor.
	specs := slices.Repeat([]*model.JobSpec{{Command: []string{"/bin/true"}}}, batchSize)
	var scheduled, floor time.Duration
	for b.Loop() {
		scheduled += timeBatch(b, c, specs)
		floor += timeWithoutScheduler(b, specs)
	}
	jobs := float64(b.N * batchSize)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(jobs/scheduled.Seconds(), "jobs/s")
	b.ReportMetric(jobs/floor.Seconds(), "floor-jobs/s")
}

func timeBatch(b *testing.B, c *harness.Cluster, specs []*model.JobSpec) time.Duration {
	b.Helper()
	began := time.Now()
	jobs, err := c.Client.SubmitBatch(b.Context(), specs, "")
	require.NoError(b, err)
	require.Len(b, jobs, len(specs))
	var elapsed time.Duration
	// The last job comes first, so that the others are read after the run and not during it.
	for _, job := range slices.Backward(jobs) {
		elapsed = max(elapsed, requireSuccess(b, c, job.ID).Attempts[0].EndedAt.Sub(began))
	}
	return elapsed
}

func timeWithoutScheduler(b *testing.B, specs []*model.JobSpec) time.Duration {
	b.Helper()
	var group errgroup.Group
	group.SetLimit(benchCPUs)
	began := time.Now()
	for _, spec := range specs {
		group.Go(exec.Command(spec.Command[0], spec.Command[1:]...).Run)
	}
	require.NoError(b, group.Wait())
	return time.Since(began)
}

// BenchmarkSubmit counts jobs that are stored and acknowledged, from 64 HTTP clients that each
// wait for an answer before they send again. The node is full, so the jobs only queue.
func BenchmarkSubmit(b *testing.B) {
	spec := wholeNodeJob("/bin/true")
	b.Run("single", func(b *testing.B) {
		const requests = 25
		measureSubmissions(b, requests, func(berth *client.Client) error {
			for range requests {
				if _, err := berth.Submit(b.Context(), spec, ""); err != nil {
					return err
				}
			}
			return nil
		})
	})
	b.Run("batch", func(b *testing.B) {
		const requests, batchSize = 3, 100
		specs := slices.Repeat([]*model.JobSpec{spec}, batchSize)
		measureSubmissions(b, requests*batchSize, func(berth *client.Client) error {
			for range requests {
				if _, err := berth.SubmitBatch(b.Context(), specs, ""); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// BenchmarkSubmitArray times an array of a million from the request to its acknowledgement, and its cancellation.
func BenchmarkSubmitArray(b *testing.B) {
	c := harness.Start(b, benchFleet)
	c.Await(c.Submit("--gpus", "8", "--", "sleep", "86400"), model.Running)
	spec := wholeNodeJob("/bin/true")
	spec.Array = new(model.MaxArraySize)
	var samples []time.Duration
	var cancelling time.Duration
	for b.Loop() {
		began := time.Now()
		job, err := c.Client.Submit(b.Context(), spec, "")
		samples = append(samples, time.Since(began))
		require.NoError(b, err)
		require.Equal(b, model.MaxArraySize, job.Array.Counts[model.Queued])

		began = time.Now()
		cancelled, err := c.Client.Cancel(b.Context(), job.ID)
		cancelling += time.Since(began)
		require.NoError(b, err)
		require.Equal(b, model.Cancelled, cancelled.State)
	}
	reportLatencies(b, samples)
	b.ReportMetric(cancelling.Seconds()*1000/float64(b.N), "cancel-ms")
}

// measureSubmissions has every client send, once in each iteration, which must add so many jobs.
func measureSubmissions(b *testing.B, jobsPerSend int, send func(*client.Client) error) {
	b.Helper()
	c := harness.Start(b, benchFleet)
	c.Await(c.Submit("--gpus", "8", "--", "sleep", "86400"), model.Running)
	clients := make([]*client.Client, 64)
	for i := range clients {
		clients[i] = client.New(c.Context)
	}
	for b.Loop() {
		var group errgroup.Group
		for _, berth := range clients {
			group.Go(func() error { return send(berth) })
		}
		require.NoError(b, group.Wait())
	}
	jobs := b.N * len(clients) * jobsPerSend
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(jobs)/b.Elapsed().Seconds(), "jobs/s")

	why, err := c.Client.Why(b.Context(), "last")
	require.NoError(b, err)
	require.Equal(b, jobs, why.Position, "the newest job's place in the queue")
}
