package test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/events"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

// recordRun is a script that shows how often each job ran.
const recordRun = `echo $BERTH_JOB_ID >> runs`

// uniformFleet has nodes called name-0, name-1 and so on.
func uniformFleet(name string, nodes, gpus int) string {
	return fmt.Sprintf(`{kind: Fleet, name: main, nodes: [{name: %s, count: %d, instance_type: small, zone: a, gpus: %d,
  gpu_model: A10G, gpu_memory: 24GiB, cpus: 8, memory: 32GiB}]}`, name, nodes, gpus)
}

func listedJobIDs(t *testing.T, c *harness.Cluster) (ids []string) {
	t.Helper()
	var jobs []model.Job
	require.NoError(t, json.Unmarshal([]byte(c.Must("jobs", "--all", "-o", "json")), &jobs))
	for _, job := range jobs {
		ids = append(ids, job.ID)
	}
	return ids
}

// requireOneCleanRunEach checks the public streams of a cluster whose only jobs are these, and have all succeeded.
func requireOneCleanRunEach(t *testing.T, c *harness.Cluster, ids []string) {
	t.Helper()
	c.AwaitEvents(events.AuditStream, events.JobSucceeded, len(ids))
	stories := map[string][]string{}
	var last bus.Position
	var selections []string
	for _, e := range c.Stream(events.AuditStream) {
		position := harness.Position(t, e)
		require.True(t, position.Round > last.Round || position.Round == last.Round && position.Index > last.Index, "event %v follows %v", position, last)
		last = position
		if e.Type() != events.JobWaiting {
			stories[e.Subject()] = append(stories[e.Subject()], e.Type())
		}
		if e.Type() == events.JobSelected {
			selections = append(selections, e.ID()+" "+e.Subject())
		}
	}
	story := []string{events.JobSubmitted, events.JobSelected, events.TaskStarted, events.TaskEnded, events.AttemptEnded, events.JobSucceeded}
	for _, id := range ids {
		require.Equal(t, story, stories[id], "job %s", id)
	}
	var published []string
	for _, e := range c.AwaitEvents(events.SelectionStream, events.JobSelected, len(ids)) {
		published = append(published, e.ID()+" "+e.Subject())
	}
	require.Equal(t, selections, published)
	require.ElementsMatch(t, ids, listedJobIDs(t, c))
}

// submitters keep submitting, and repeat a request with its key until it is acknowledged.
type submitters struct {
	client   atomic.Pointer[client.Client]
	stopping atomic.Bool
	group    sync.WaitGroup

	mu   sync.Mutex
	jobs map[string]string // from key to id
}

func startSubmitters(t *testing.T, berth *client.Client, spec *model.JobSpec) *submitters {
	s := &submitters{jobs: map[string]string{}}
	s.client.Store(berth)
	t.Cleanup(s.stop)
	for submitter := range 4 {
		s.group.Go(func() {
			for n := 0; !s.stopping.Load(); n++ {
				key := fmt.Sprintf("%d-%d", submitter, n)
				if err := s.submit(t.Context(), *spec, key); err != nil {
					if t.Context().Err() == nil {
						t.Errorf("job %s was never acknowledged: %v", key, err)
					}
					return
				}
			}
		})
	}
	return s
}

func (s *submitters) submit(ctx context.Context, spec model.JobSpec, key string) error {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	for spec.Name = key; ; time.Sleep(10 * time.Millisecond) {
		// The client would otherwise keep trying an address that a restart may have given up.
		try, cancel := context.WithTimeout(ctx, 2*time.Second)
		job, err := s.client.Load().Submit(try, &spec, key)
		cancel()
		if err == nil {
			s.mu.Lock()
			s.jobs[key] = job.ID
			s.mu.Unlock()
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
	}
}

func (s *submitters) acknowledged() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.jobs)
}

func (s *submitters) awaitMore(t *testing.T, more int) {
	t.Helper()
	target := s.acknowledged() + more
	harness.Eventually(t, "more jobs are acknowledged", func() bool { return s.acknowledged() >= target })
}

func (s *submitters) stop() {
	s.stopping.Store(true)
	s.group.Wait()
}

// finish stops submitting, and returns the jobs' ids once they have succeeded.
func (s *submitters) finish(t *testing.T, c *harness.Cluster) []string {
	t.Helper()
	s.stop()
	for key, id := range s.jobs {
		job := c.Await(id, model.Succeeded)
		require.Equal(t, key, job.Name, "job %s", id)
		require.Len(t, job.Attempts, 1, "job %s", id)
	}
	return slices.Collect(maps.Values(s.jobs))
}
