package sim

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/cluster/clustertest"
)

const goldenAdvice = `A field that an old snapshot lacks reads as zero, and here a replay gives it another value. Work it out in
internal/cluster/snapshot_rebuild.go. Only if no release has written this format: delete its golden files, and run with -update.`

// TestWhatEveryFormatHasStoredStillOpens replays each golden log, and requires that each snapshot of it is the state at its round.
// With -update it adds the files of a new format. It never rewrites those of an old one: users have such files too.
func TestWhatEveryFormatHasStoredStillOpens(t *testing.T) {
	for version := 1; version <= cluster.SnapshotFormat.Version; version++ {
		base := fmt.Sprintf("testdata/golden/v%d", version)
		if _, err := os.Stat(base + ".log"); err != nil && *update && version == cluster.SnapshotFormat.Version {
			writeGolden(t, base)
		}
		log, err := os.ReadFile(base + ".log")
		require.NoError(t, err)
		files, err := filepath.Glob(base + "-*.snapshot")
		require.NoError(t, err)
		require.NotEmpty(t, files)
		for _, file := range files {
			stored, err := os.ReadFile(file)
			require.NoError(t, err)
			restored, err := cluster.ReadSnapshot(bytes.NewReader(stored))
			require.NoError(t, err, "%s: a new field goes at the end of its record", file)
			r, replayed := newReferee(t), cluster.New()
			for commit := range bytes.Lines(log) {
				if r.replayInto(replayed, commit); replayed.Round > restored.Round {
					r.replayInto(restored, commit)
				}
				if replayed.Round == restored.Round {
					require.NoError(t, clustertest.Compare(replayed, restored), "%s at round %d\n%s", file, replayed.Round, goldenAdvice)
				}
			}
			require.Equal(t, replayed.Round, restored.Round)
		}
	}
}

// writeGolden takes a snapshot whenever one shows a field that none before has.
func writeGolden(t *testing.T, base string) {
	text, err := os.ReadFile("testdata/snapshots/everything.txt")
	require.NoError(t, err)
	s := newStory(t)
	s.tell(string(text))
	require.NoError(t, os.WriteFile(base+".log", append(bytes.Join(s.log, []byte("\n")), '\n'), 0o644))
	state, shown := cluster.New(), clustertest.Coverage{}
	for _, commit := range s.log {
		s.replayInto(state, commit)
		before := len(shown)
		_, err := shown.Restore(state)
		require.NoError(t, err)
		if len(shown) > before && state.Census != nil {
			stored, err := clustertest.Encode(state)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(fmt.Sprintf("%s-%d.snapshot", base, state.Round), stored, 0o644))
		}
	}
}
