package sim

import (
	"encoding/json"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/explain"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/ledger"
	"github.com/berth-scheduler/berth/services/matcher"
)

// referee runs a world, and checks the invariants after every round.
type referee struct {
	*world
	t require.TestingT
	// log and inbox are as they would be stored.
	log   [][]byte
	inbox [][]byte
	// follower has only ever seen the stored log.
	follower *cluster.State
	oracle   oracle
	onCommit func(*cluster.Commit)
	// displaced counts how often each job was displaced at each instant.
	displaced map[displacement]int
}

type displacement struct {
	job cluster.JobID
	at  cluster.Time
}

func newReferee(t require.TestingT) *referee {
	r := &referee{t: t, follower: cluster.New(), oracle: newOracle(), displaced: map[displacement]int{}}
	r.world = newWorld(0, r.check)
	return r
}

func (r *referee) check(input matcher.Input, commit *cluster.Commit) error {
	for _, proposal := range input.Proposals {
		data, err := cluster.EncodeProposal(proposal)
		require.NoError(r.t, err)
		r.inbox = append(r.inbox, data)
	}
	data, err := json.Marshal(commit)
	require.NoError(r.t, err)
	r.log = append(r.log, data)
	r.replayInto(r.follower, data)

	require.NoError(r.t, r.state.Check(r.now))
	r.checkPreemptions(commit)
	r.oracle.follow(r.t, r.state, commit)
	if r.onCommit != nil {
		r.onCommit(commit)
	}
	return nil
}

func (r *referee) replayInto(s *cluster.State, stored []byte) {
	var commit cluster.Commit
	require.NoError(r.t, json.Unmarshal(stored, &commit))
	require.NoError(r.t, s.ApplyCommit(&commit))
}

func (r *referee) checkPreemptions(commit *cluster.Commit) {
	var ordered, claimedFor []cluster.AttemptID
	for _, record := range commit.Records {
		switch e := record.Event.(type) {
		case *cluster.JobSelected:
			for _, slot := range e.Slots {
				require.True(r.t, r.state.Nodes[slot.Node].Open(), "job %s was placed on a closed node", e.Job)
			}
		case *cluster.JobClaimed:
			claimedFor = append(claimedFor, e.Victims...)
		case *cluster.AttemptStopping:
			if e.Outcome == model.OutcomePreempted {
				r.checkVictim(r.state.Job(e.Attempt.Job).Attempts[e.Attempt.Number-1], &e.Stop)
				if e.By != nil {
					ordered = append(ordered, e.Attempt)
				}
			}
		}
	}
	// That the claim fits is part of State.Check.
	require.ElementsMatch(r.t, ordered, claimedFor, "every victim is stopped for a claim")
}

func (r *referee) checkVictim(a *cluster.Attempt, stop *cluster.Stop) {
	j := a.Job
	byDeadline := slices.ContainsFunc(a.Tasks, func(t *cluster.Task) bool { return t.Host.DrainDeadline <= r.now })
	if j.Unbudgeted() || stop.Reason.Code == model.ReasonDrained && byDeadline {
		return
	}
	require.NotNil(r.t, j.Account, "job %s has no policy, and was preempted", j.ID)
	require.NotZero(r.t, a.Started, "job %s was preempted before it started", j.ID)
	require.GreaterOrEqual(r.t, r.now, a.Started.Add(*j.Spec.MinRuntime), "job %s was preempted inside its contract", j.ID)
	if stop.By == nil {
		return
	}
	require.True(r.t, *j.Account.Budget.Policy.Spec.Preemption)
	r.displaced[displacement{j.ID, r.now}]++
	require.Equal(r.t, 1, r.displaced[displacement{j.ID, r.now}], "job %s was displaced twice with the clock frozen", j.ID)
	id, err := cluster.ParseJobID(stop.By.Job)
	require.NoError(r.t, err)
	for _, earlier := range r.state.Job(id).Attempts {
		if by := earlier.Stop; by != nil && by.By != nil && by.By.Job == j.ID.String() {
			require.Less(r.t, by.At, r.now, "job %s took its place back from job %s", id, j.ID)
		}
	}
}

// checkAtRest holds once the rounds of an instant have ended.
func (r *referee) checkAtRest() {
	leader, follower := explain.At(r.state, r.now), explain.At(r.follower, r.now)
	require.NoError(r.t, r.follower.Check(r.now))
	require.Equal(r.t, leader.Budgets(), follower.Budgets())
	require.Equal(r.t, r.state.Jobs.Keys(), r.follower.Jobs.Keys())
	for _, j := range r.state.Jobs.Values() {
		twin := r.follower.Job(j.ID)
		require.Equal(r.t, leader.Job(j), follower.Job(twin))
		if j.State != model.Queued {
			continue
		}
		why := leader.Why(j)
		require.Equal(r.t, why, follower.Why(twin))
		for _, preference := range why.Preferences {
			nodes := 0
			for _, count := range preference.Counts {
				nodes += count.Nodes
			}
			require.Len(r.t, r.state.Nodes, nodes, "the counts of job %s add up", j.ID)
		}
	}
	r.oracle.compare(r.t, r.state, r.now)
}

// restart replaces the matcher and the ledger by new ones that know only the stored log.
func (r *referee) restart() {
	r.state = cluster.New()
	for _, stored := range r.log {
		r.replayInto(r.state, stored)
	}
	r.matcher, r.input.Elected, r.urgent = matcher.NewCore(r.state), "restarted", true
	if r.ledger != nil {
		r.ledger = &ledger.Core{}
	}
}

// redeliver proposes again what the inbox has had before.
func (r *referee) redeliver(stored ...[]byte) {
	for _, data := range stored {
		proposal, err := cluster.DecodeProposal(data)
		require.NoError(r.t, err)
		r.propose(proposal)
	}
}

// run lets time pass, through the end of its last instant.
func (r *referee) run(d model.Duration) {
	end := r.now.Add(d)
	require.NoError(r.t, r.runBefore(end))
	require.NoError(r.t, r.settle())
	for r.ledger != nil && len(r.input.Proposals) > 0 {
		require.NoError(r.t, r.settle())
	}
	r.checkAtRest()
}
