package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// The bucket's TTL is used because a key's own is dropped by every update.
	leaseBucket = "BERTH_LEASES"
	leaseTTL    = 2 * time.Second
	// A key's expiry sends no event, so a standby has to ask.
	leaseRetry = 200 * time.Millisecond
)

// errDeposed is why a leader's context ends when another has taken its lease.
var errDeposed = errors.New("another process has taken the lease")

// Lead waits for the lease of a role, and calls lead with a context that ends
// if it is lost. Losing it is no error. The lease only keeps rivals from wasting
// work: two leaders can overlap, and their writes must be fenced.
func (c *Conn) Lead(ctx context.Context, role, holder string, lead func(context.Context) error) error {
	l := &lease{conn: c, role: role, holder: []byte(holder)}
	for held := false; !held; {
		if err := Retry(ctx, c.Log, "ask for the lease", func() (err error) {
			held, err = l.acquire(ctx)
			return err
		}); err != nil {
			return err
		}
		if !held {
			pause(ctx, leaseRetry)
		}
	}
	leading, stop := context.WithCancelCause(ctx)
	renewed := make(chan struct{})
	go func() {
		defer close(renewed)
		l.renew(leading, stop)
	}()
	err := lead(leading)
	stop(nil)
	<-renewed
	if errors.Is(context.Cause(leading), errDeposed) {
		c.Log.Warn().Msg(errDeposed.Error())
		return ctx.Err()
	}
	l.release(ctx)
	return err
}

type lease struct {
	conn     *Conn
	bucket   jetstream.KeyValue
	role     string
	holder   []byte
	revision uint64
}

func (l *lease) acquire(ctx context.Context) (held bool, err error) {
	if l.bucket == nil {
		// In memory, so that a restart of the broker frees every lease at once.
		l.bucket, err = l.conn.JS.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: leaseBucket, TTL: leaseTTL, Storage: jetstream.MemoryStorage, Replicas: l.conn.Replicas})
		if err != nil {
			return false, err
		}
	}
	revision, err := l.bucket.Create(ctx, l.role, l.holder)
	if errors.Is(err, jetstream.ErrKeyExists) || isConflict(err) {
		// The key may be this holder's, from a write whose answer was lost.
		var entry jetstream.KeyValueEntry
		if entry, err = l.bucket.Get(ctx, l.role); err == nil {
			revision = entry.Revision()
			if string(entry.Value()) != string(l.holder) {
				return false, nil
			}
		}
	}
	if err != nil {
		l.bucket = nil
		return false, err
	}
	l.revision = revision
	return true, nil
}

// renew gives up only on seeing another holder. While the broker is away nobody else can lead either.
func (l *lease) renew(ctx context.Context, stop context.CancelCauseFunc) {
	for pause(ctx, leaseTTL/4) {
		try, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseTTL/2)
		held, err := l.extend(try)
		cancel()
		if err == nil && !held {
			stop(errDeposed)
		}
	}
}

func (l *lease) extend(ctx context.Context) (bool, error) {
	if l.bucket != nil {
		if revision, err := l.bucket.Update(ctx, l.role, l.holder, l.revision); err == nil {
			l.revision = revision
			return true, nil
		}
	}
	return l.acquire(ctx)
}

func (l *lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseTTL/2)
	defer cancel()
	if l.bucket != nil {
		// If this fails, the lease runs out by itself.
		_ = l.bucket.Delete(ctx, l.role, jetstream.LastRevision(l.revision))
	}
}

// pause reports whether ctx is still live after d.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
