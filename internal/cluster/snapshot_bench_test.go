package cluster_test

import (
	"bytes"
	"flag"
	"runtime"
	"syscall"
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
	timed := func(name string, step func()) {
		runtime.GC()
		began, used := time.Now(), processorTime(b)
		step()
		spent["s/"+name] += time.Since(began)
		spent["cpu-s/"+name] += processorTime(b) - used
	}
	for b.Loop() {
		var snapshot *cluster.Snapshot
		stored.Reset()
		timed("capture", func() { snapshot = s.Snapshot() })
		timed("write", func() { require.NoError(b, snapshot.Write(&stored)) })
		// A cold start has nothing else in memory.
		s, snapshot = nil, nil
		timed("load", func() {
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

// processorTime depends less than the clock on what else the machine does.
func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
