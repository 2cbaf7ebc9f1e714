package bus

import (
	"context"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/berth-scheduler/berth/internal/cluster"
)

// Replica is a copy of the state that follows the log.
type Replica struct {
	conn *Conn

	mu       sync.Mutex
	state    *cluster.State
	sequence uint64
	changed  chan struct{}
}

// Replica returns a replica of the empty log. Follow brings it up to date.
func (c *Conn) Replica() *Replica {
	return &Replica{conn: c, state: cluster.New(), changed: make(chan struct{})}
}

// Follow applies the log until ctx ends, or until it meets a gap or a commit
// that it cannot apply. If applied is not nil, it is called after each commit,
// with the replica locked; it must not block.
func (r *Replica) Follow(ctx context.Context, applied func(*cluster.State, *cluster.Commit)) error {
	var parts assembler
	return r.conn.readStream(ctx, LogStream, 0, func(sequence uint64, msg jetstream.Msg) error {
		commit, err := parts.add(msg)
		if err != nil {
			return err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if commit != nil {
			if err := r.state.ApplyCommit(commit); err != nil {
				return err
			}
			if applied != nil {
				applied(r.state, commit)
			}
		}
		r.sequence = sequence
		close(r.changed)
		r.changed = make(chan struct{})
		return nil
	})
}

// Read calls read with the replica locked, and returns a channel that is closed
// at the next change. Specs, reasons and the statuses made from the state may be kept; its jobs and nodes may not.
func (r *Replica) Read(read func(*cluster.State)) (changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	read(r.state)
	return r.changed
}

// Sync waits until the replica has all that the log held when Sync was called.
// A read that follows it sees every write that anyone has had confirmed.
func (r *Replica) Sync(ctx context.Context) error {
	last, err := r.conn.LastSequence(ctx, LogStream)
	if err != nil {
		return err
	}
	for {
		caughtUp := false
		changed := r.Read(func(*cluster.State) { caughtUp = r.sequence >= last })
		if caughtUp {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// CatchUp is Sync for a caller that can wait for the broker.
func (r *Replica) CatchUp(ctx context.Context) error {
	return Retry(ctx, r.conn.Log, "catch up with the log", func() error { return r.Sync(ctx) })
}

// Detach hands over the state and the sequence that it reflects. Follow must have returned.
func (r *Replica) Detach() (*cluster.State, uint64) { return r.state, r.sequence }
