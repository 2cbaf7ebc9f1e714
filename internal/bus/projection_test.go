package bus_test

import (
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/internal/bus/bustest"
	"github.com/berth-scheduler/berth/pkg/model"
)

var projected = bus.ArchiveSubject(&model.Job{ID: "1"})

// numbered makes entries whose data counts from 0, three to a round.
func numbered(count, padding int) (entries []bus.Entry, data []string) {
	for i := range count {
		data = append(data, strconv.Itoa(i))
		msg := &nats.Msg{Subject: projected, Data: []byte(data[i] + strings.Repeat(" ", padding))}
		entries = append(entries, bus.Entry{Position: bus.Position{Round: uint64(i/3 + 1), Index: i % 3}, Msg: msg})
	}
	return entries, data
}

func archived(t *testing.T, conn *bus.Conn) (data []string) {
	t.Helper()
	stream, err := conn.JS.Stream(t.Context(), bus.ArchiveStream)
	require.NoError(t, err)
	for sequence := range stream.CachedInfo().State.LastSeq {
		msg, err := stream.GetMsg(t.Context(), sequence+1)
		require.NoError(t, err)
		data = append(data, strings.TrimSpace(string(msg.Data)))
	}
	return data
}

func TestAProjectionResumesFromItsStream(t *testing.T) {
	broker := bustest.Start(t)
	conn := broker.Connect(t, broker.ServiceURL())
	entries, want := numbered(30, 0)
	require.NoError(t, conn.Projection(bus.ArchiveStream).Write(t.Context(), entries[:5]))

	broker.Restart(t)
	successor := conn.Projection(bus.ArchiveStream)
	require.NoError(t, successor.Write(t.Context(), entries[:2]))
	require.NoError(t, successor.Write(t.Context(), entries))
	require.NoError(t, successor.Write(t.Context(), entries))
	assert.Equal(t, want, archived(t, conn))
}

func TestAProjectionWithAStaleCursorRepeatsNothing(t *testing.T) {
	for name, step := range map[string]int{"single messages": 2, "batches": 20} {
		t.Run(name, func(t *testing.T) {
			broker := bustest.Start(t)
			conn := broker.Connect(t, broker.ServiceURL())
			entries, want := numbered(3*step, 0)
			stale := conn.Projection(bus.ArchiveStream)
			require.NoError(t, stale.Write(t.Context(), entries[:step]))
			require.NoError(t, conn.Projection(bus.ArchiveStream).Write(t.Context(), entries[:2*step]))
			require.NoError(t, stale.Write(t.Context(), entries[step:]))
			assert.Equal(t, want, archived(t, conn))
		})
	}
}

func TestRacingProjectionsWriteEachEntryOnce(t *testing.T) {
	broker := bustest.Start(t)
	entries, want := numbered(240, 0)
	var group sync.WaitGroup
	for _, step := range []int{3, 10, 24} {
		rival := broker.Connect(t, broker.ServiceURL()).Projection(bus.ArchiveStream)
		group.Go(func() {
			for from := 0; from < len(entries); from += step {
				assert.NoError(t, rival.Write(t.Context(), entries[from:from+step]))
			}
		})
	}
	group.Wait()
	assert.Equal(t, want, archived(t, broker.Connect(t, broker.ServiceURL())))
}

func TestAProjectionPassesOverForeignMessages(t *testing.T) {
	broker := bustest.Start(t)
	conn := broker.Connect(t, broker.ServiceURL())
	intrude := func(header nats.Header) {
		_, err := conn.JS.PublishMsg(t.Context(), &nats.Msg{Subject: projected, Header: header, Data: []byte("foreign")})
		require.NoError(t, err)
	}
	entries, _ := numbered(3, 0)
	projection := conn.Projection(bus.ArchiveStream)
	intrude(nil)
	require.NoError(t, projection.Write(t.Context(), entries[:1]))
	intrude(nil)
	require.NoError(t, projection.Write(t.Context(), entries[:2]))
	intrude(nats.Header{"Berth-Position": {"BERTH_AUDIT 99 0"}})
	require.NoError(t, conn.Projection(bus.ArchiveStream).Write(t.Context(), entries))
	assert.Equal(t, []string{"foreign", "0", "foreign", "1", "foreign", "2"}, archived(t, conn))
}

func TestAProjectionSplitsWhatOneBatchCannotHold(t *testing.T) {
	for name, size := range map[string]struct{ count, padding int }{"many": {2003, 0}, "large": {20, 500 << 10}} {
		t.Run(name, func(t *testing.T) {
			broker := bustest.Start(t)
			conn := broker.Connect(t, broker.ServiceURL())
			entries, want := numbered(size.count, size.padding)
			require.NoError(t, conn.Projection(bus.ArchiveStream).Write(t.Context(), entries))
			assert.Equal(t, want, archived(t, conn))
		})
	}
}
