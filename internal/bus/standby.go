package bus

import (
	"context"
	"crypto/rand"

	"golang.org/x/sync/errgroup"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/health"
)

// FollowAndLead keeps a replica up to date, and calls lead each time that this process has the service's lease. Applied may be nil.
func (c *Conn) FollowAndLead(ctx context.Context, service string, replica *Replica, applied func(*cluster.State, *cluster.Commit), lead func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return replica.Follow(ctx, applied) })
	group.Go(func() (err error) {
		for err = replica.WarmUp(ctx); err == nil; {
			err = c.Lead(ctx, service, rand.Text(), lead)
		}
		return err
	})
	return group.Wait()
}

// WarmUp is what a process does before it asks for a lease, which would otherwise keep a warm standby waiting for a cold one.
func (r *Replica) WarmUp(ctx context.Context) error {
	health.Of(ctx).Set(health.Unready("reading the log"))
	return r.CatchUp(ctx)
}
