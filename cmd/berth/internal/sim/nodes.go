package sim

import (
	"cmp"
	"container/heap"

	"github.com/berth-scheduler/berth/internal/cluster"
)

// exit is when the tasks of an attempt will end, together.
type exit struct {
	at      cluster.Time
	attempt cluster.AttemptID
	// stopped tells obeying an order from finishing the work.
	stopped bool
}

// due is false for an exit that an order to stop, or the loss of the nodes, has overtaken.
func (w *world) due(e exit) bool {
	a := w.state.LiveAttempt(e.attempt)
	return a != nil && e.stopped == (a.Stop != nil)
}

// runNodes does what agents would with a commit, and reports whether a job finished in it.
func (w *world) runNodes(commit *cluster.Commit) (finished bool) {
	for _, record := range commit.Records {
		switch e := record.Event.(type) {
		case *cluster.RequestAnswered:
			if work, ok := w.submitting[e.Request]; ok && e.Receipt.Refusal == nil {
				w.work[e.Receipt.Job] = work
			}
			delete(w.submitting, e.Request)
		case *cluster.JobSelected:
			if a := w.state.LiveAttempt(e.AttemptID); a != nil {
				for _, task := range a.Tasks {
					start := &cluster.ReportStart{Node: task.Node, Task: task.ID, At: w.now, Port: 29500}
					if a.Job.Copy != nil {
						start.Relay = cluster.Relay{Port: 29501, Key: "simulated"}
					}
					w.propose(start)
				}
				if e.Number == 1 {
					w.work[e.Job] = w.work[e.Job.Parent()]
				}
				heap.Push(&w.exits, exit{w.productiveFrom(a).Add(w.work[e.Job]), a.ID, false})
			}
		case *cluster.AttemptStopping:
			w.obey(e)
		case *cluster.JobFinished:
			delete(w.work, e.Job)
			finished = true
		}
	}
	return finished
}

// obey keeps the progress made up to the order. None is made while stopping.
func (w *world) obey(order *cluster.AttemptStopping) {
	j := w.state.Job(order.Attempt.Job)
	a := j.Attempts[order.Attempt.Number-1]
	w.work[j.ID] = max(w.work[j.ID]-max(order.At.Sub(w.productiveFrom(a)), 0), 0)
	heap.Push(&w.exits, exit{order.At.Add(j.Grace), a.ID, true})
}

func (w *world) productiveFrom(a *cluster.Attempt) cluster.Time {
	if a.ID.Number == 1 {
		return a.Placed
	}
	return a.Placed.Add(w.resumeCost)
}

func (w *world) reportEnd(e exit) {
	a := w.state.LiveAttempt(e.attempt)
	for _, task := range a.Tasks {
		if task.Ended == 0 {
			w.propose(&cluster.ReportEnd{Node: task.Node, Task: task.ID, Started: a.Placed, At: w.now, Exit: cluster.Exit{Stopped: e.stopped}})
		}
	}
}

// exitQueue is a heap, earliest first.
type exitQueue []exit

func (q exitQueue) Len() int      { return len(q) }
func (q exitQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q exitQueue) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(q[i].at, q[j].at), q[i].attempt.Compare(q[j].attempt)) < 0
}

func (q *exitQueue) Push(e any) { *q = append(*q, e.(exit)) }

func (q *exitQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
