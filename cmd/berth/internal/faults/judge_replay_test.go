package faults

import (
	"encoding/json"
	"regexp"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/cluster/clustertest"
)

// requireSame compares every field of a state with the judge's.
func (j *judge) requireSame(whose string, s *cluster.State) {
	if err := clustertest.Compare(j.state, s); err != nil {
		j.fail(replays, "after round %d, the state of %s is not that of a replay: %v", j.state.Round, whose, err)
	}
}

// value matches a number, a string or a flat list in JSON.
var value = regexp.MustCompile(`:(-?\d+|"[^"\\]*"|\[[^][{}]*\])[,}]`)

// replayGarbled replays the log from a snapshot with a value changed here and there. That may be refused, and must not crash.
func (j *judge) replayGarbled(s *cluster.State) {
	for _, e := range j.broker.entries[s.Round:] {
		commit := e.commit
		if j.chance(30) {
			commit = j.garble(e)
		}
		if s.ApplyCommit(commit) != nil {
			j.seen["garbled commit refused"]++
			return
		}
	}
}

func (j *judge) garble(e *entry) *cluster.Commit {
	// The first three are the commit's own.
	values := value.FindAllSubmatchIndex(e.data, -1)[3:]
	at := oneOf(j.world, values...)
	replacement := "null"
	switch e.data[at[2]] {
	case '"':
		replacement = oneOf(j.world, `""`, `"1"`, `"2"`, `"2:1"`, `"3:9"`, `"999"`, `"n1"`, `"n2"`, `"b"`, `"chat"`)
	case '[':
		replacement = oneOf(j.world, replacement, "[-1]", "[99]", "[0,0]", `["n1","n1"]`, `["none"]`)
	default:
		replacement = oneOf(j.world, replacement, "-1", "1", "2", "99", "9223372036854775807")
	}
	data := slices.Concat(e.data[:at[2]], []byte(replacement), e.data[at[3]:])
	var garbled *cluster.Commit
	if json.Unmarshal(data, &garbled) != nil {
		return e.commit
	}
	j.note("garbled: %s", data)
	return garbled
}
