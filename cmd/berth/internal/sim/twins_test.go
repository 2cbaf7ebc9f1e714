package sim

import (
	"encoding/json"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/cluster/clustertest"
	"github.com/berth-scheduler/berth/services/ledger"
	"github.com/berth-scheduler/berth/services/matcher"
)

// twins shows that a snapshot gives the leader's state. Two more matchers get the world's input: one on a state that
// has never been through a snapshot, and one on a state that is restored from it every few rounds. They must agree.
type twins struct {
	original, restored *cluster.State
	cores              [2]*matcher.Core
	// every is the least number of rounds between snapshots. It grows with a history, to bound the work.
	every, rounds, due int
	coverage           clustertest.Coverage
}

func (w *twins) follow(t require.TestingT, now cluster.Time, input matcher.Input) {
	if w.rounds == w.due {
		w.restore(t)
		w.due += w.every + w.rounds/64
	}
	w.rounds++
	input.Inbox = uint64(w.rounds)
	var decided [2][]byte
	for i, state := range []*cluster.State{w.original, w.restored} {
		commit, wake, err := w.cores[i].Round(now, input)
		require.NoError(t, err)
		decided[i], err = json.Marshal([]any{commit, wake, (&ledger.Core{}).Decide(state)})
		require.NoError(t, err)
	}
	require.Equal(t, string(decided[0]), string(decided[1]), "a restored state leads to other decisions")
}

func (w *twins) restore(t require.TestingT) {
	if w.restored != nil {
		require.NoError(t, clustertest.Compare(w.original, w.restored), "a restored state has drifted")
	}
	var err error
	w.restored, err = w.coverage.Restore(w.original)
	require.NoError(t, err)
	w.cores = [2]*matcher.Core{matcher.NewCore(w.original), matcher.NewCore(w.restored)}
}
