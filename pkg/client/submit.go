package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/berth-scheduler/berth/pkg/model"
)

// resendFor bounds how long a submission whose connection broke is sent again.
const resendFor = 30 * time.Second

// Submitted is a job that was just accepted.
type Submitted struct {
	model.Job
	// Warnings are about a job that is valid, but may not do what was meant.
	Warnings []string `json:"warnings"`
}

// DryRun is what would happen to a job if it were submitted now.
type DryRun struct {
	model.Explanation
	Warnings []string `json:"warnings"`
}

// Submit adds a job. The same key and spec give the same job again; an empty key gets a random one.
//
// A refusal wraps model.Problems. An *UnconfirmedError means that the job is stored, and has no id yet.
func (c *Client) Submit(ctx context.Context, spec *model.JobSpec, key string) (Submitted, error) {
	return submit[Submitted](ctx, c, post("/jobs", spec), key)
}

// SubmitBatch is Submit for several jobs: all are added, or none. Problems have paths below jobs[i].
func (c *Client) SubmitBatch(ctx context.Context, specs []*model.JobSpec, key string) ([]Submitted, error) {
	answer, err := submit[struct{ Jobs []Submitted }](ctx, c, post("/jobs/batch", map[string]any{"jobs": specs}), key)
	return answer.Jobs, err
}

// DryRun checks a job and explains what would become of it. It stores nothing.
func (c *Client) DryRun(ctx context.Context, spec *model.JobSpec) (DryRun, error) {
	return call[DryRun](ctx, c, post("/jobs/dry-run", spec))
}

// DryRunBatch is DryRun for several jobs, which may depend on one another. Each is judged as if the others took no room.
func (c *Client) DryRunBatch(ctx context.Context, specs []*model.JobSpec) ([]DryRun, error) {
	answer, err := call[struct{ Jobs []DryRun }](ctx, c, post("/jobs/batch/dry-run", map[string]any{"jobs": specs}))
	return answer.Jobs, err
}

func submit[T any](ctx context.Context, c *Client, r request, key string) (T, error) {
	var answer T
	if strings.ContainsFunc(key, unicode.IsControl) {
		return answer, model.Problems{{Message: fmt.Sprintf("the key %q has a control character", key)}}
	}
	if r.key = key; key == "" {
		r.key = rand.Text()
	}
	answer, err := call[T](ctx, c, r)
	if !errors.Is(err, ErrUnreachable) || neverSent(err) {
		return answer, err
	}
	// The server may have stored the job. Only the same key can find out without making a second.
	giveUp := time.Now().Add(resendFor)
	stopped := c.persist(ctx, func() error {
		if answer, err = call[T](ctx, c, r); time.Now().After(giveUp) {
			return nil
		}
		return err
	})
	if passing(err) || (stopped != nil && ctx.Err() != nil) {
		if stopped != nil {
			err = stopped
		}
		return answer, fmt.Errorf("it is unknown whether the job was stored, and safe to repeat with the key %s: %w", r.key, err)
	}
	return answer, err
}
