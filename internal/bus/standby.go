package bus

import (
	"context"
	"crypto/rand"

	"golang.org/x/sync/errgroup"

	"github.com/berth-scheduler/berth/internal/cluster"
)

// FollowAndLead keeps a replica up to date, and calls lead each time that this process has the service's lease. Applied may be nil.
func (c *Conn) FollowAndLead(ctx context.Context, service string, replica *Replica, applied func(*cluster.State, *cluster.Commit), lead func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return replica.Follow(ctx, applied) })
	group.Go(func() (err error) {
		for err == nil {
			err = c.Lead(ctx, service, rand.Text(), lead)
		}
		return err
	})
	return group.Wait()
}
