package intake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/explain"
	"github.com/berth-scheduler/berth/pkg/model"
)

const longestPoll = 10 * time.Minute

func (s *server) routeJobs(api huma.API) {
	register(api, route{id: "get-job", method: http.MethodGet, path: "/jobs/{id}", summary: "Get a job, or wait for it to finish or change"}, s.getJob)
	register(api, route{id: "explain-job", method: http.MethodGet, path: "/jobs/{id}/why", summary: "Explain why a job waits"}, s.explainJob)
	register(api, route{id: "cancel-job", method: http.MethodPost, path: "/jobs/{id}/cancel", summary: "Stop a job for good", writes: true}, s.cancelJob)
}

type jobInput struct {
	ID string `path:"id" doc:"A job's id, or last for the caller's newest job"`
}

type pollInput struct {
	ID           string `path:"id" doc:"A job's id, or last for the caller's newest job"`
	Wait         string `query:"wait" doc:"How long to wait for the job to finish, up to 10m. It is then returned as it is." example:"30s"`
	SeenState    string `query:"seen_state" doc:"Also end the wait once the job is in another state than this"`
	SeenAttempts int    `query:"seen_attempts" default:"-1" doc:"Also end the wait once the job has another number of attempts than this"`
}

func (s *server) getJob(ctx context.Context, in *pollInput) (*result[model.Job], error) {
	var wait model.Duration
	if in.Wait != "" {
		if err := wait.UnmarshalText([]byte(in.Wait)); err != nil {
			return nil, invalid(model.Problem{Path: "query.wait", Message: err.Error()})
		}
	}
	id, err := s.resolve(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	if wait > 0 {
		polling, cancel := context.WithTimeout(ctx, min(time.Duration(wait), longestPoll))
		defer cancel()
		s.awaitJob(polling, id, func(job *cluster.Job) bool {
			return (in.SeenState != "" && job.State != model.JobState(in.SeenState)) || (in.SeenAttempts >= 0 && len(job.Attempts) != in.SeenAttempts)
		})
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return resultOf(s.job(ctx, id))
}

// awaitJob waits until the job has reached a condition or finished, or ctx has ended.
func (s *server) awaitJob(ctx context.Context, id cluster.JobID, reached func(*cluster.Job) bool) {
	s.state.await(ctx, func(state *cluster.State) bool {
		job := state.Job(id)
		return job == nil || job.State.Finished() || reached(job)
	})
}

// resolve catches up with the log, and returns the id of a job that exists, or once did.
func (s *server) resolve(ctx context.Context, text string) (cluster.JobID, error) {
	id, err := cluster.ParseJobID(text)
	if err != nil && text != "last" {
		return 0, notFound("%s", err)
	}
	user := callerOf(ctx).user
	var next cluster.JobID
	err = s.state.read(ctx, func(state *cluster.State) {
		if next = state.NextJob(); text == "last" {
			id = s.state.newestJob[user]
		}
	})
	switch {
	case err != nil:
		return 0, err
	case id == 0:
		return 0, notFound("%s has submitted no job", user)
	case id >= next:
		return 0, notFound("there is no job %s", id)
	}
	return id, nil
}

// job looks in the state and then in the archive. A job leaves the one only once the other has it.
func (s *server) job(ctx context.Context, id cluster.JobID) (status model.Job, err error) {
	s.state.peek(func(state *cluster.State) {
		if job := state.Job(id); job != nil {
			status = viewOf(state).Job(job)
		}
	})
	if status.ID != "" {
		return status, nil
	}
	return s.archivedJob(ctx, id)
}

func (s *server) archivedJob(ctx context.Context, id cluster.JobID) (job model.Job, err error) {
	msg, err := s.archive.GetLastMsgForSubject(ctx, bus.ArchivePrefix+id.String())
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return job, notFound("job %s finished too long ago, and the archive no longer has it", id)
	}
	if err != nil {
		return job, fmt.Errorf("look for job %s in the archive: %w", id, err)
	}
	if err := json.Unmarshal(msg.Data, &job); err != nil {
		return job, corrupt("archived job "+id.String(), err)
	}
	return job, nil
}

func (s *server) explainJob(ctx context.Context, in *jobInput) (*result[model.Explanation], error) {
	id, err := s.resolve(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	var why *model.Explanation
	s.state.peek(func(state *cluster.State) {
		if job := state.Job(id); job != nil {
			why = new(viewOf(state).Why(job))
		}
	})
	if why != nil {
		return resultOf(*why, nil)
	}
	job, err := s.archivedJob(ctx, id)
	if err != nil {
		return nil, err
	}
	return resultOf(explain.Past(job), nil)
}

func (s *server) cancelJob(ctx context.Context, in *jobInput) (*result[model.Job], error) {
	id, err := s.resolve(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	if err := s.change(ctx, &write{proposal: &cluster.CancelJob{Job: id}}, refused); err != nil {
		return nil, err
	}
	return resultOf(s.job(ctx, id))
}
