package client

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/pkg/model"
)

// JobFilter chooses jobs. A field that is left empty matches all.
type JobFilter struct {
	// All adds finished and archived jobs. So does a State that is final.
	All               bool
	Queue, User, Name string
	State             model.JobState
	// Budget also matches those below it. Definition is name, or name:revision.
	Budget, Definition string
	// Labels are key=value, or key for any value. A job must have all.
	Labels []string
	// Array lists the children of that job, in every state. Without it, an array is listed as one job.
	Array string
	// Service lists the copies of that service. Without it, none are listed.
	Service string
	// PageSize is how many jobs to ask for at a time. The server has a default and a limit.
	PageSize int
}

// JobPage is part of a list of jobs.
type JobPage struct {
	Jobs []model.Job `json:"jobs"`
	// Next asks for the following page, and is empty on the last. A page may be short, or empty, before then.
	Next string `json:"next,omitempty"`
}

// Jobs lists every job that matches, by id.
func (c *Client) Jobs(ctx context.Context, filter JobFilter) ([]model.Job, error) {
	// A job that is archived between two pages comes twice, and the later one is newer.
	byID := map[string]model.Job{}
	for token := ""; ; {
		page, err := c.JobsPage(ctx, filter, token)
		if err != nil {
			return nil, err
		}
		for _, job := range page.Jobs {
			byID[job.ID] = job
		}
		if token = page.Next; token == "" {
			break
		}
	}
	jobs := slices.AppendSeq([]model.Job{}, maps.Values(byID))
	slices.SortFunc(jobs, func(a, b model.Job) int { return compareIDs(a.ID, b.ID) })
	return jobs, nil
}

// compareIDs orders ids by number, with an array's children straight after it.
func compareIDs(a, b string) int {
	return slices.CompareFunc(strings.Split(a, ":"), strings.Split(b, ":"), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	})
}

// JobsPage gets one page: the first for an empty token. Live jobs come by id, then archived ones, newest first.
func (c *Client) JobsPage(ctx context.Context, filter JobFilter, token string) (JobPage, error) {
	query := queryOf(
		"all", strconv.FormatBool(filter.All), "queue", filter.Queue, "user", filter.User, "name", filter.Name,
		"state", string(filter.State), "limit", optional(filter.PageSize), "page", token,
		"budget", filter.Budget, "definition", filter.Definition, "array", filter.Array, "service", filter.Service,
	)
	query["label"] = filter.Labels
	return call[JobPage](ctx, c, get("/jobs", query))
}

// queryOf takes names and values in turn, and leaves out the empty values.
func queryOf(pairs ...string) url.Values {
	query := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			query.Set(pair[0], pair[1])
		}
	}
	return query
}

func optional(number int) string {
	if number == 0 {
		return ""
	}
	return strconv.Itoa(number)
}

// Job gets a job. Here and elsewhere, the id "last" is the caller's newest job.
func (c *Client) Job(ctx context.Context, id string) (model.Job, error) {
	return call[model.Job](ctx, c, get(pathOf("jobs", id), nil))
}

// Why explains why a job waits, or what became of it.
func (c *Client) Why(ctx context.Context, id string) (model.Explanation, error) {
	return call[model.Explanation](ctx, c, get(pathOf("jobs", id, "why"), nil))
}

// Cancel stops a job for good, and returns it, perhaps still stopping. A finished job stays as it is.
func (c *Client) Cancel(ctx context.Context, id string) (model.Job, error) {
	return call[model.Job](ctx, c, post(pathOf("jobs", id, "cancel"), nil))
}

// Wait returns a job once it has finished. When it has reached the server, it rides out restarts until ctx ends.
// Beside an error it returns the job as it last saw it.
func (c *Client) Wait(ctx context.Context, id string) (model.Job, error) {
	job, err := c.Job(ctx, id)
	for err == nil && !job.State.Finished() {
		job, err = c.WaitChange(ctx, job)
	}
	return job, err
}

// WaitChange returns a job once its state or its number of attempts is not that of seen, or
// at once if it has finished. An array has no attempts, so a change in its counts alone does not
// end the wait. It rides out restarts until ctx ends.
func (c *Client) WaitChange(ctx context.Context, seen model.Job) (model.Job, error) {
	poll := get(pathOf("jobs", seen.ID), queryOf("wait", "50s", "seen_state", string(seen.State), "seen_attempts", strconv.Itoa(len(seen.Attempts))))
	for {
		var job model.Job
		err := c.persist(ctx, func() (err error) {
			job, err = call[model.Job](ctx, c, poll)
			return err
		})
		if err != nil {
			return seen, err
		}
		if job.State.Finished() || job.State != seen.State || len(job.Attempts) != len(seen.Attempts) {
			return job, nil
		}
	}
}
