package backup_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/cmd/berth/internal/backup"
	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/internal/bus/bustest"
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/events"
	"github.com/berth-scheduler/berth/pkg/model"
)

// site is a broker whose log has three rounds, each of which submits a job.
type site struct {
	*testing.T
	backup.Broker
	writer *bus.LogWriter
}

func newSite(t *testing.T) *site {
	t.Parallel()
	broker := bustest.Start(t)
	s := &site{T: t, Broker: backup.Broker{Internal: broker.Connect(t, broker.ServiceURL()), Public: broker.Connect(t, broker.PublicURL())}}
	s.writer = s.Internal.LogWriter("old", bus.Mark{})
	for round := range uint64(3) {
		require.NoError(t, s.submit(round+1))
	}
	return s
}

func (s *site) submit(round uint64) error {
	event := &cluster.JobSubmitted{Job: cluster.JobNumber(round), Spec: &model.JobSpec{Queue: model.DefaultQueue, Command: []string{"true"}}}
	return s.writer.Append(s.Context(), &cluster.Commit{Round: round, Time: 1, Records: []cluster.Record{{By: "alice", Event: event}}})
}

func (s *site) backUp() *bytes.Reader {
	var file bytes.Buffer
	_, err := backup.Write(s.Context(), s.Broker, &file)
	require.NoError(s, err)
	return bytes.NewReader(file.Bytes())
}

func (s *site) loseEverything() {
	for _, conn := range []*bus.Conn{s.Internal, s.Public} {
		for name := range conn.JS.StreamNames(s.Context()).Name() {
			require.NoError(s, conn.JS.DeleteStream(s.Context(), name))
		}
	}
}

func (s *site) restore(content io.ReadSeeker) error {
	file, err := backup.Open(content)
	require.NoError(s, err)
	_, err = file.Restore(s.Context(), s.Broker, backup.Options{SkipJobs: 10})
	return err
}

func (s *site) state() *cluster.State {
	history, err := s.Internal.ReadHistory(s.Context())
	require.NoError(s, err)
	return history.State
}

func rewound(r *bytes.Reader) *bytes.Reader {
	_, _ = r.Seek(0, io.SeekStart)
	return r
}

// readOnce fails at the second reading, when the history is in the broker.
type readOnce struct{ io.Reader }

func (readOnce) Seek(int64, int) (int64, error) { return 0, errors.New("the disk has gone") }

func TestNothingStartsOnAnUnfinishedRestoreAndItCanBeRunAgain(t *testing.T) {
	s := newSite(t)
	file := s.backUp()
	s.loseEverything()
	require.ErrorContains(t, s.restore(readOnce{file}), "the disk has gone")
	assert.ErrorContains(t, s.Internal.EnsureStreams(t.Context()), "a restore into this broker has not finished")
	_, err := backup.Write(t.Context(), s.Broker, io.Discard)
	assert.ErrorContains(t, err, "a restore into this broker has not finished")

	require.NoError(t, s.restore(rewound(file)))
	require.NoError(t, errors.Join(s.Internal.EnsureStreams(t.Context()), s.Public.EnsurePublicStreams(t.Context())))
	assert.Equal(t, 3, s.state().Jobs.Len())
	assert.ErrorContains(t, s.restore(rewound(file)), "the broker is not empty")
}

func TestARestoreRefusesWhileAServiceLeads(t *testing.T) {
	s := newSite(t)
	file := s.backUp()
	s.loseEverything()
	require.NoError(t, s.Internal.Lead(t.Context(), "matcher", "one", func(context.Context) error {
		assert.ErrorContains(t, s.restore(file), "a matcher is running")
		return nil
	}))
	_, err := s.Internal.JS.Stream(t.Context(), bus.LogStream)
	assert.ErrorIs(t, err, jetstream.ErrStreamNotFound)
}

func TestServicesThatOutliveTheLossCannotMixTheTwoHistories(t *testing.T) {
	s := newSite(t)
	file := s.backUp()
	// The restore adds one message too, so without a leap this writer would find the sequence that it expects.
	require.NoError(t, s.submit(4))
	replica, stopped := s.Internal.Replica(), make(chan error, 1)
	go func() { stopped <- replica.Follow(t.Context(), nil) }()
	require.NoError(t, replica.CatchUp(t.Context()))
	s.loseEverything()
	require.NoError(t, s.restore(file))

	assert.ErrorIs(t, s.submit(5), bus.ErrFenced)
	assert.ErrorContains(t, <-stopped, "another history")
	assert.Equal(t, "14", s.state().NextJob().String())
}

func TestRoundsNeverGoBackEvenIfABackupIsRestoredTwice(t *testing.T) {
	s := newSite(t)
	file := s.backUp()
	reached := s.state().Round
	for range 2 {
		s.loseEverything()
		require.NoError(t, s.restore(rewound(file)))
		require.Greater(t, s.state().Round, reached)
		// The most that it could commit in the meantime.
		reached = s.state().Round + 10
		time.Sleep(time.Millisecond)
	}
	// A restored cluster is backed up like any other.
	file = s.backUp()
	s.loseEverything()
	require.NoError(t, s.restore(file))
	assert.Greater(t, s.state().Round, reached)
	assert.Equal(t, "24", s.state().NextJob().String())
}

func TestAuditEventsKeepTheirSequencesAndStopAtTheRoundOfTheBackup(t *testing.T) {
	s := newSite(t)
	stream, err := s.Public.JS.Stream(t.Context(), events.AuditStream)
	require.NoError(t, err)
	config := stream.CachedInfo().Config
	config.MaxMsgs = 3
	_, err = s.Public.JS.UpdateStream(t.Context(), config)
	require.NoError(t, err)
	var entries []bus.Entry
	for round := range uint64(4) {
		entries = append(entries, bus.Entry{Position: bus.Position{Round: round + 1}, Msg: &nats.Msg{Subject: "berth.audit.job.submitted"}})
	}
	require.NoError(t, s.Public.Projection(events.AuditStream).Write(t.Context(), entries))
	file := s.backUp()
	s.loseEverything()
	require.NoError(t, s.restore(file))

	rounds := map[uint64]uint64{}
	_, err = s.Public.Scan(t.Context(), events.AuditStream, 0, func(m bus.Message) error {
		at, _ := m.Position()
		rounds[m.Sequence] = at.Round
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, map[uint64]uint64{2: 2, 3: 3}, rounds)
}

func TestALargeSnapshotAndLongStreamsComeThroughWhole(t *testing.T) {
	s := newSite(t)
	noise := make([]byte, 1<<20)
	_, _ = rand.Read(noise)
	argument := hex.EncodeToString(noise)
	require.NoError(t, s.writer.Append(t.Context(), &cluster.Commit{Round: 4, Time: 1, Records: []cluster.Record{
		{Event: &cluster.ResourceApplied{Resource: model.Object{Resource: &model.Settings{SnapshotEvery: new(1)}}}},
		{Event: &cluster.JobSubmitted{Job: cluster.JobNumber(4), Spec: &model.JobSpec{Queue: model.DefaultQueue, Command: []string{argument}}}},
	}}))
	ctx, stop := context.WithCancel(t.Context())
	replica := s.Internal.Replica()
	var running sync.WaitGroup
	running.Go(func() { _ = replica.Follow(ctx, nil) })
	running.Go(func() { _ = replica.KeepSnapshots(ctx, func(context.Context, uint64) error { return nil }) })
	require.Eventually(t, func() bool {
		stream, err := s.Internal.JS.Stream(ctx, bus.SnapshotStream)
		if err == nil {
			_, err = stream.GetLastMsgForSubject(ctx, "berth.snapshot.manifest")
		}
		return err == nil
	}, time.Minute, 10*time.Millisecond)
	stop()
	running.Wait()
	var entries []bus.Entry
	for i := range 2500 {
		entries = append(entries, bus.Entry{Position: bus.Position{Round: 1, Index: i}, Msg: &nats.Msg{Subject: "berth.audit.job.submitted", Data: noise[i : i+100]}})
	}
	require.NoError(t, s.Public.Projection(events.AuditStream).Write(t.Context(), entries))
	file := s.backUp()
	s.loseEverything()
	require.NoError(t, s.restore(file))

	parts, err := s.Internal.LastSequence(t.Context(), bus.SnapshotStream)
	require.NoError(t, err)
	assert.Greater(t, parts, uint64(3))
	assert.Equal(t, cluster.HashOf(argument), cluster.HashOf(s.state().Job(cluster.JobNumber(4)).Spec.Command[0]))
	count := 0
	_, err = s.Public.Scan(t.Context(), events.AuditStream, 0, func(m bus.Message) error {
		require.Equal(t, entries[count].Msg.Data, m.Data)
		count++
		return nil
	})
	require.NoError(t, err)
	assert.Len(t, entries, count)
}
