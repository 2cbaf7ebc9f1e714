package bus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/berth-scheduler/berth/internal/cluster"
)

const (
	// snapshotBytes of log call for a snapshot, however few events they hold.
	snapshotBytes = 256 << 20
	// A snapshot is much work, so the pause after one that failed doubles from the first of these to the second.
	firstSnapshotPause, longestSnapshotPause = time.Second, 5 * time.Minute
)

// KeepSnapshots stores a snapshot of the replica whenever one is due, and trims the log and the inbox, until ctx ends.
// Recorded must wait until the derived streams have all of a round: a ledger that starts from a snapshot writes only what follows it.
func (r *Replica) KeepSnapshots(ctx context.Context, recorded func(ctx context.Context, round uint64) error) error {
	for wait := firstSnapshotPause; ; {
		err := r.snapshotAndTrim(ctx, recorded)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err == nil {
			wait = firstSnapshotPause
			continue
		}
		r.conn.Log.Warn().Err(err).Stringer("retry_in", wait).Msg("cannot take a snapshot and trim the log")
		pause(ctx, wait)
		wait = min(2*wait, longestSnapshotPause)
	}
}

func (r *Replica) snapshotAndTrim(ctx context.Context, recorded func(context.Context, uint64) error) error {
	c := r.conn
	s, err := c.shelf(ctx)
	if err != nil {
		return err
	}
	snapshot, m, err := r.captureWhenDue(ctx, s.newest().Log)
	if err == nil {
		err = recorded(ctx, m.Round)
	}
	if err != nil {
		return err
	}
	began := time.Now()
	var data bytes.Buffer
	if err := snapshot.Write(&data); err != nil {
		return err
	}
	switch s, err = c.shelf(ctx); {
	case err != nil:
		return err
	case s.stream == nil:
		return fmt.Errorf("the stream %s has been deleted: restart the ledger", SnapshotStream)
	case s.newest().Round >= m.Round:
		// Another ledger has led meanwhile.
		return nil
	}
	if m, err = c.storeSnapshot(ctx, s, m, data.Bytes(), verifySnapshot); err != nil {
		return fmt.Errorf("store the snapshot of round %d: %w", m.Round, err)
	}
	r.Read(func(*cluster.State) { r.passedOver = false })
	c.Log.Info().Uint64("round", m.Round).Int("bytes", data.Len()).Stringer("took", time.Since(began).Round(time.Millisecond)).Msg("stored a snapshot")
	if len(s.manifests) == 0 {
		return nil
	}
	// Behind the one before, which a follower can then fall back on.
	before := s.newest()
	return errors.Join(c.trim(ctx, LogStream, before.Log.Sequence), c.trim(ctx, InboxStream, before.Inbox), c.trim(ctx, SnapshotStream, before.firstPart()))
}

func (r *Replica) captureWhenDue(ctx context.Context, last Mark) (snapshot *cluster.Snapshot, m manifest, err error) {
	for {
		changed := r.Read(func(s *cluster.State) {
			at := r.log.whole
			if at.Sequence > last.Sequence && (r.passedOver || at.Events-last.Events >= uint64(*s.Settings.SnapshotEvery) || at.Bytes-last.Bytes >= snapshotBytes) {
				snapshot, m = s.Snapshot(), manifest{Round: s.Round, Log: at, Inbox: s.Inbox}
			}
		})
		if snapshot != nil {
			return snapshot, m, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, m, ctx.Err()
		}
	}
}

// verifySnapshot loads it as a follower would, and requires that the state which comes out gives the same bytes.
func verifySnapshot(m manifest, parts []Message) error {
	state, err := m.open(parts)
	if err != nil {
		return err
	}
	var again bytes.Buffer
	if err := state.Snapshot().Write(&again); err != nil {
		return err
	}
	if !bytes.Equal(again.Bytes(), joined(parts)) {
		return errors.New("it loads as another state, which is a bug in Berth")
	}
	return nil
}

// trim removes what comes before a sequence. The stream's last sequence stays, and with it the fence.
func (c *Conn) trim(ctx context.Context, name string, keep uint64) error {
	stream, err := c.lookUp(ctx, name)
	if stream == nil {
		return err
	}
	switch info := stream.CachedInfo(); {
	case keep <= info.State.FirstSeq:
		// To the broker, a sequence of 0 would mean everything.
		return nil
	case info.Config.DenyPurge:
		c.Log.Warn().Str("stream", name).Msg("the stream denies purges, so it only grows: berth backup and berth restore give one that can be trimmed")
		return nil
	}
	if err := c.rideOut(ctx, func(ctx context.Context) error { return stream.Purge(ctx, jetstream.WithPurgeSequence(keep)) }); err != nil {
		return fmt.Errorf("trim the stream %s: %w", name, err)
	}
	return nil
}

func isTrimmed(stream string) bool {
	return stream == LogStream || stream == InboxStream || stream == SnapshotStream
}

// Retain has the broker drop the messages of these streams at an age. It keeps trying until ctx ends.
func (c *Conn) Retain(ctx context.Context, age time.Duration, streams ...string) error {
	for _, name := range streams {
		err := Retry(ctx, c.Log, "set the retention of "+name, func() error {
			stream, err := c.JS.Stream(ctx, name)
			if err != nil || stream.CachedInfo().Config.MaxAge == age {
				return err
			}
			config := stream.CachedInfo().Config
			config.MaxAge, config.Duplicates = age, min(config.Duplicates, age)
			_, err = c.JS.UpdateStream(ctx, config)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
