package intake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/berth-scheduler/berth/internal/admit"
	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// archived returns nil if the job has no record.
func (s *server) archived(ctx context.Context, id cluster.JobID) (*cluster.Archived, error) {
	stream := s.archive
	if _, isChild := id.Index(); isChild {
		stream = s.children
	}
	return decodeArchived(stream.GetLastMsgForSubject(ctx, bus.ArchivedWithID(id)))
}

func decodeArchived(msg *jetstream.RawStreamMsg, err error) (*cluster.Archived, error) {
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look in the archive: %w", err)
	}
	var job cluster.Archived
	if err := json.Unmarshal(msg.Data, &job); err != nil {
		return nil, corrupt("the archived job at "+msg.Subject, err)
	}
	return &job, nil
}

// archivedJob is for a job that the state does not have.
func (s *server) archivedJob(ctx context.Context, id cluster.JobID) (model.Job, error) {
	job, err := s.archived(ctx, id)
	if index, isChild := id.Index(); job == nil && err == nil && isChild {
		if job, err = s.archived(ctx, id.Parent()); job != nil {
			if job.Array == nil || index >= job.Array.Size {
				return model.Job{}, noSuchChild(id)
			}
			return job.Child(index), nil
		}
	}
	switch {
	case err != nil:
		return model.Job{}, err
	case job == nil:
		return model.Job{}, notFound("job %s finished too long ago, and the archive no longer has it; or a restore has passed over its id", id)
	}
	return job.Job, nil
}

func noSuchChild(id cluster.JobID) error {
	return notFound("there is no job %s: job %s is not an array, or not so large", id, id.Parent())
}

// pastOf finds the finished jobs that a submission may depend on.
func (s *server) pastOf(ctx context.Context, user string, specs []*model.JobSpec) (past []cluster.Result, err error) {
	var wanted []string
	seen := map[string]bool{}
	err = s.state.read(ctx, func(state *cluster.State) {
		resolver := admit.NewResolver(state, user, nil)
		for i, spec := range specs {
			for _, d := range spec.DependsOn {
				if d.Job == "" || seen[d.Job] || resolver.Live(d.Job) {
					continue
				}
				seen[d.Job] = true
				found := resolver.Finished(d.Job)
				// Two are enough to show that a name is ambiguous.
				for _, result := range found[:min(len(found), 2)] {
					past = append(past, *result)
				}
				if _, err := cluster.ParseJobID(d.Job); len(found) == 0 || len(found) == 1 && err != nil {
					wanted = append(wanted, d.Job)
				}
			}
			resolver.Note(i, spec)
		}
	})
	for i := 0; i < len(wanted) && err == nil; i++ {
		past, err = s.appendArchived(ctx, past, user, wanted[i])
	}
	return past, err
}

// appendArchived adds the job with an id, or the oldest and the newest with a name.
func (s *server) appendArchived(ctx context.Context, past []cluster.Result, user, reference string) ([]cluster.Result, error) {
	add := func(job *cluster.Archived, err error) error {
		if job == nil {
			return err
		}
		result, err := job.Result()
		if err != nil {
			return corrupt("archived job "+job.ID, err)
		}
		past = append(past, result)
		return nil
	}
	if id, err := cluster.ParseJobID(reference); err == nil {
		err = add(s.archived(ctx, id.Parent()))
		return past, err
	}
	subject := bus.ArchivedWithName(user, reference)
	err := add(decodeArchived(s.archive.GetLastMsgForSubject(ctx, subject)))
	if err == nil {
		err = add(decodeArchived(s.archive.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(subject))))
	}
	return past, err
}
