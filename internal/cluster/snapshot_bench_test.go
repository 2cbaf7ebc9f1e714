package cluster_test

import (
	"bytes"
	"flag"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
)

var queuedJobs = flag.Int("queued", 10_000, "the queued jobs in BenchmarkSnapshot")

// BenchmarkSnapshot has a busy node for every 100 queued jobs. Only the capture holds the ledger's lock.
func BenchmarkSnapshot(b *testing.B) {
	s := busyState(b, *queuedJobs/100, *queuedJobs)
	var stored bytes.Buffer
	spent := map[string]time.Duration{}
	timed := func(unit string, step func()) {
		runtime.GC()
		began := time.Now()
		step()
		spent[unit] += time.Since(began)
	}
	for b.Loop() {
		var snapshot *cluster.Snapshot
		stored.Reset()
		timed("s/capture", func() { snapshot = s.Snapshot() })
		timed("s/write", func() { require.NoError(b, snapshot.Write(&stored)) })
		// A cold start has nothing else in memory.
		s, snapshot = nil, nil
		timed("s/load", func() {
			var err error
			s, err = cluster.ReadSnapshot(bytes.NewReader(stored.Bytes()))
			require.NoError(b, err)
		})
	}
	b.ReportMetric(float64(stored.Len())/1e6, "MB")
	for unit, total := range spent {
		b.ReportMetric(total.Seconds()/float64(b.N), unit)
	}
}
