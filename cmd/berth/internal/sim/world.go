// Package sim runs the production cores on a virtual clock, with virtual nodes.
package sim

import (
	"container/heap"
	"errors"
	"strconv"
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/ledger"
	"github.com/berth-scheduler/berth/services/matcher"
)

// epoch is second 0 of every simulation.
var epoch = cluster.TimeOf(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))

// maxRoundsPerInstant turns a preemption loop into an error.
const maxRoundsPerInstant = 100_000

// world is a cluster in which messages take no time. The cores see only proposals, and never how long a job will run.
type world struct {
	state   *cluster.State
	now     cluster.Time
	matcher *matcher.Core
	// ledger is nil while it is down.
	ledger *ledger.Core
	// observe sees every commit, after it is applied, and what led to it.
	observe func(matcher.Input, *cluster.Commit) error

	// resumeCost is spent by every attempt but a job's first, before it makes progress.
	resumeCost model.Duration
	// work is what each job has left to do, and submitting the same by request, until it has an id.
	work       map[cluster.JobID]model.Duration
	submitting map[string]model.Duration
	requests   int

	input matcher.Input
	// urgent means that the input should not wait for the next round that happens anyway.
	urgent bool
	wake   cluster.Time
	exits  exitQueue
}

func newWorld(resumeCost model.Duration, observe func(matcher.Input, *cluster.Commit) error) *world {
	state := cluster.New()
	return &world{
		state: state, now: epoch, matcher: matcher.NewCore(state), ledger: &ledger.Core{}, observe: observe, resumeCost: resumeCost,
		work: map[cluster.JobID]model.Duration{}, submitting: map[string]model.Duration{}, wake: cluster.Never,
	}
}

func (w *world) propose(proposals ...cluster.Proposal) {
	w.input.Proposals, w.urgent = append(w.input.Proposals, proposals...), true
}

func (w *world) request(user string) cluster.Request {
	w.requests++
	id := strconv.Itoa(w.requests)
	return cluster.Request{ID: id, User: user, Bootstrap: model.Admin, Key: cluster.HashOf(id)}
}

func (w *world) join(node model.NodeSpec) {
	w.propose(&cluster.JoinNode{Spec: node, Agent: "sim", Round: w.state.Round})
}

// submit proposes a job that has so much work to do. Its tasks take their whole grace to stop.
func (w *world) submit(user string, spec *model.JobSpec, work model.Duration) {
	request := w.request(user)
	request.Bootstrap, w.submitting[request.ID] = model.Submitter, work
	w.propose(&cluster.SubmitJobs{Request: request, Jobs: []*model.JobSpec{spec}})
}

// next is when something will happen by itself, or Never.
func (w *world) next() cluster.Time {
	if w.urgent {
		return w.now
	}
	for len(w.exits) > 0 && !w.due(w.exits[0]) {
		heap.Pop(&w.exits)
	}
	if len(w.exits) > 0 {
		return min(w.wake, w.exits[0].at)
	}
	return w.wake
}

// runBefore runs everything that happens before t, and sets the clock to t.
func (w *world) runBefore(t cluster.Time) error {
	for next := w.next(); next < t; next = w.next() {
		w.now = next
		if err := w.settle(); err != nil {
			return err
		}
	}
	if t != cluster.Never {
		w.now = max(w.now, t)
	}
	return nil
}

// settle runs rounds until nothing more happens at this instant.
func (w *world) settle() error {
	for range maxRoundsPerInstant {
		if err := w.round(); err != nil || w.next() > w.now {
			return err
		}
	}
	return errors.New("the rounds of one instant do not come to an end")
}

func (w *world) round() error {
	for len(w.exits) > 0 && w.exits[0].at <= w.now {
		if e, _ := heap.Pop(&w.exits).(exit); w.due(e) {
			w.reportEnd(e)
		}
	}
	input := w.input
	w.input, w.urgent = matcher.Input{}, false
	commit, wake, err := w.matcher.Round(w.now, input)
	if w.wake = wake; err != nil || commit == nil {
		return err
	}
	if err := w.observe(input, commit); err != nil {
		return err
	}
	w.runLedger(w.runNodes(commit))
	return nil
}

// runLedger lets debits and archiving ride on the next round, since no decision waits for them.
func (w *world) runLedger(finished bool) {
	if w.ledger == nil {
		return
	}
	for _, proposal := range w.ledger.Decide(w.state) {
		_, plan := proposal.(*cluster.Preempt)
		w.input.Proposals, w.urgent = append(w.input.Proposals, proposal), w.urgent || plan
	}
	if finished {
		w.input.Proposals = append(w.input.Proposals, &cluster.ReportRecorded{Round: w.state.Round})
	}
}
