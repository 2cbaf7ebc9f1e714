package verdict

import (
	"fmt"
	"slices"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/berth-scheduler/berth/pkg/events"
	"github.com/berth-scheduler/berth/pkg/model"
)

type attemptID struct {
	job    string
	number int
}

func (id attemptID) String() string { return fmt.Sprintf("attempt %d of job %s", id.number, id.job) }

type attempt struct {
	attemptID
	budget        string
	tasks         []model.Task
	placed, ended time.Time
	succeeded     bool
	debits        []int64
}

func (a *attempt) gpus() (count int) {
	for _, task := range a.tasks {
		count += len(task.GPUs)
	}
	return count
}

type device struct {
	node string
	gpu  int
}

// history is the audit stream so far.
type history struct {
	position       []uint64
	submitted      map[string][]string
	successes      map[string]int
	serviceBudgets map[string]string
	attempts       map[attemptID]*attempt
	inOrder        []*attempt
	live           map[string]*attempt
	holders        map[device]*attempt
	lost           map[string]bool
}

func newHistory() history {
	return history{
		submitted: map[string][]string{}, successes: map[string]int{}, serviceBudgets: map[string]string{}, attempts: map[attemptID]*attempt{},
		live: map[string]*attempt{}, holders: map[device]*attempt{}, lost: map[string]bool{},
	}
}

func dataOf[T any](j *judge, e *event.Event) (data T) {
	if err := e.DataAs(&data); err != nil {
		j.breach(WholeAudit, "event %s cannot be read: %v", e.ID(), err)
	}
	return data
}

func (j *judge) follow(e *event.Event) {
	at := make([]uint64, 2)
	if _, err := fmt.Sscanf(e.ID(), "%d.%d", &at[0], &at[1]); err != nil || slices.Compare(at, j.position) <= 0 {
		j.breach(WholeAudit, "event %s follows %v", e.ID(), j.position)
	}
	j.position = at
	switch job := e.Subject(); e.Type() {
	case events.JobSubmitted:
		name := dataOf[events.Submission](j, e).Name
		j.submitted[name] = append(j.submitted[name], job)
	case events.JobSucceeded:
		j.successes[job]++
	case events.ResourceApplied:
		if applied := dataOf[events.ResourceChange](j, e).Resource; applied != nil {
			if service, ok := applied.Resource.(*model.Service); ok {
				j.serviceBudgets[service.Name] = service.Budget
			}
		}
	case events.JobSelected:
		data := dataOf[events.Selection](j, e)
		j.place(&attempt{attemptID: attemptID{job, data.Attempt}, budget: data.Budget, tasks: data.Tasks, placed: e.Time()})
	case events.CopyPlaced:
		data := dataOf[events.CopyChange](j, e)
		j.place(&attempt{
			attemptID: attemptID{data.Copy, data.Attempt}, budget: j.serviceBudgets[data.Service],
			tasks: []model.Task{{Node: data.Node, GPUs: data.GPUs}}, placed: e.Time(),
		})
	case events.TaskEnded:
		data := dataOf[events.TaskChange](j, e)
		j.vacate(j.known(e, data.Attempt), data)
	case events.AttemptEnded:
		data := dataOf[events.AttemptChange](j, e)
		j.known(e, data.Attempt).succeeded = data.Outcome == model.OutcomeSucceeded
		delete(j.live, job)
	case events.BudgetDebited:
		data := dataOf[events.Debit](j, e)
		a := j.known(e, data.Attempt)
		if a.debits = append(a.debits, int64(data.Amount)); data.Budget != a.budget {
			j.breach(ExactDebits, "%s of %q was debited to %q", a, a.budget, data.Budget)
		}
	case events.NodeLost, events.NodeJoined:
		j.lost[dataOf[events.NodeChange](j, e).Node] = e.Type() == events.NodeLost
	}
}

// known gives an attempt with no tasks for one that was never placed.
func (j *judge) known(e *event.Event, number int) *attempt {
	id := attemptID{e.Subject(), number}
	if j.attempts[id] == nil {
		j.breach(WholeAudit, "event %s is about %s, which was never placed", e.ID(), id)
		return &attempt{attemptID: id}
	}
	return j.attempts[id]
}

func (j *judge) place(a *attempt) {
	if other := j.live[a.job]; other != nil || j.attempts[a.attemptID] != nil {
		j.breach(OneAttempt, "%s was placed twice, or before the last had ended", a)
	}
	j.attempts[a.attemptID], j.live[a.job], j.inOrder = a, a, append(j.inOrder, a)
	for _, task := range a.tasks {
		if j.lost[task.Node] {
			j.breach(NoGPUTwice, "%s was placed on %s, which was lost and may still have had tasks", a, task.Node)
		}
		for _, gpu := range task.GPUs {
			if holder := j.holders[device{task.Node, gpu}]; holder != nil {
				j.breach(NoGPUTwice, "%s got GPU %d of %s from under %s", a, gpu, task.Node, holder)
			}
			j.holders[device{task.Node, gpu}] = a
		}
	}
}

// vacate takes an attempt to be charged until the last of its tasks has ended.
func (j *judge) vacate(a *attempt, end events.TaskChange) {
	if end.At.After(a.ended) {
		a.ended = end.At
	}
	for place, holder := range j.holders {
		if holder == a && place.node == end.Node {
			delete(j.holders, place)
		}
	}
}
