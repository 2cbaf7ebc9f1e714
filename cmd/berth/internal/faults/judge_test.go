package faults

import (
	"reflect"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// rule is one of the invariants of docs/architecture.md, or another thing that must hold.
type rule string

const (
	nothingOverdrawn   rule = "1. nothing is given out beyond what exists"
	oneLiveAttempt     rule = "2. a job has at most one live attempt, which starts and stops as a whole"
	freeAfterExit      rule = "3. devices are free only after a confirmed exit"
	contractsHold      rule = "4. nothing is preempted inside its contract, or for a newcomer that does not then fit"
	noPreemptionLoop   rule = "5. preemption never loops"
	debitsExact        rule = "6. GPU time debited equals GPU time held"
	exactlyOnce        rule = "7. an acknowledged request is never lost, and none takes effect twice"
	trueReasons        rule = "8. every waiting job has a true reason, and none starves"
	replays            rule = "9. a replay gives the leader's state"
	outagesStopNothing rule = "10. an outage stops no running task"

	storedFirst rule = "nothing is acted on before it is stored"
	consistent  rule = "the state passes its own check"
	noCrash     rule = "no service crashes"
	converges   rule = "the cluster converges once the faults have ended"
)

// judge sees everything: each commit as it is stored, each receipt, and what really happens on the machines.
type judge struct {
	*world
	books
	// state has only ever seen the stored log.
	state *cluster.State
	// unanswered has the sendings that the inbox has and the log has not answered, in order.
	unanswered []sending
	// names has the jobs that the log has accepted.
	names map[string]bool
	// displacedBy has the preemptions since the last news or tick of the log's clock, which a step back freezes for long.
	displacedBy map[string]string
	// lastJoin is the true time at which a node last joined.
	lastJoin cluster.Time
}

type sending struct {
	sequence uint64
	id       string
}

func newJudge(w *world) *judge {
	return &judge{world: w, books: newBooks(), state: cluster.New(), names: map[string]bool{}, displacedBy: map[string]string{}}
}

func (j *judge) committed(e *entry) {
	commit := e.commit
	if commit.Time > j.state.Now {
		clear(j.displacedBy)
	}
	if err := j.state.ApplyCommit(commit); err != nil {
		j.fail(replays, "the log cannot be replayed: %v", err)
	}
	// This would take half of a run's time at every round, and a difference does not go away by itself.
	if commit.Round%8 == 0 && !reflect.DeepEqual(j.state.Snapshot(), e.writer.state.Snapshot()) {
		j.requireSame(e.writer.name, e.writer.state)
	}
	var victims []cluster.AttemptID
	for _, record := range commit.Records {
		if j.seen[cluster.TypeOf(record.Event)]++; isNews(record.Event) {
			clear(j.displacedBy)
		}
		j.followJobs(record)
		j.followAttempts(record, commit.Time)
		victims = j.followClaims(record.Event, commit.Time, victims)
	}
	if len(victims) > 0 {
		j.fail(contractsHold, "%v were displaced, and nobody claimed their devices", victims)
	}
	if len(j.unanswered) > 0 && j.unanswered[0].sequence <= commit.Inbox {
		j.fail(exactlyOnce, "the log has passed inbox message %d without an answer to it", j.unanswered[0].sequence)
	}
	if err := j.state.Check(commit.Time); err != nil {
		j.fail(consistent, "%v", err)
	}
	j.checkAccounts()
	j.checkWaiting(!e.behind)
}

func (j *judge) followJobs(record cluster.Record) {
	switch e := record.Event.(type) {
	case *cluster.RequestAnswered:
		j.answered(e)
	case *cluster.JobSubmitted:
		if j.names[e.Spec.Name] {
			j.fail(exactlyOnce, "%s was accepted twice", e.Spec.Name)
		}
		j.names[e.Spec.Name], j.specs[e.Job] = true, j.clients.specs[e.Spec.Name]
	case *cluster.JobFinished:
		if j.endings[e.Job] != "" {
			j.fail(exactlyOnce, "job %s finished twice", e.Job)
		}
		j.seen["job "+string(e.State)]++
		j.endings[e.Job] = e.State
		delete(j.copies, e.Job)
	case *cluster.NodeJoined:
		j.nodes[e.Spec.Name], j.lastJoin = &e.Spec.Hardware, j.now
	case *cluster.NodeRemoved:
		j.forgetNode(e.Node)
	case *cluster.ResourceApplied:
		switch r := e.Resource.Resource.(type) {
		case *model.Consumable:
			j.totals[r.Name] = r.Total
		case *model.Service:
			j.want(r.Name, *r.Copies)
		}
	case *cluster.ServiceRolledBack:
		if service := j.state.Service(e.Service); service != nil {
			j.want(e.Service, *service.Spec.Copies)
		}
	case *cluster.ReservationAssigned:
		if r := j.state.Reservations[e.Name]; len(e.Nodes) > r.Spec.Count {
			j.fail(nothingOverdrawn, "%s is for %d nodes, and has %v", e.Name, r.Spec.Count, e.Nodes)
		}
	case *cluster.CopyCreated:
		j.copyCreated(e, record.By)
	case *cluster.CopyDraining:
		delete(j.copies, e.Job)
	}
}

func (j *judge) copyCreated(e *cluster.CopyCreated, by string) {
	j.specs[e.Job], j.copies[e.Job] = j.state.Job(e.Job).Spec, e.Service
	copies := 0
	for _, service := range j.copies {
		if service == e.Service {
			copies++
		}
	}
	if copies-1 <= j.wanted[e.Service] {
		j.mostWanted[e.Service] = j.wanted[e.Service]
	}
	if by == cluster.ByPlacer && copies > j.mostWanted[e.Service]+updateBatch {
		j.fail(nothingOverdrawn, "%s asks for %d copies, and copy %s makes %d", e.Service, j.wanted[e.Service], e.Job, copies)
	}
}

func (j *judge) answered(e *cluster.RequestAnswered) {
	if len(j.unanswered) == 0 || j.unanswered[0].id != e.Request {
		j.fail(exactlyOnce, "%s is answered out of turn: the inbox has %v", e.Request, j.unanswered)
	}
	j.unanswered = j.unanswered[1:]
	r := j.clients.bySending[e.Request]
	switch r.answers++; {
	case e.Receipt.Refusal != nil:
		j.seen["request refused"]++
	case e.Receipt.Duplicate:
		j.seen["request repeated"]++
		j.receipted(r, &e.Receipt)
	case r.effect != nil:
		j.fail(exactlyOnce, "the request with %s was carried out twice", r.key)
	default:
		r.effect = &e.Receipt
	}
}

// receipted requires that every receipt for a request tells of its one effect.
func (j *judge) receipted(r *request, receipt *cluster.Receipt) {
	if receipt.Refusal == nil && (r.effect == nil || r.effect.Job != receipt.Job || r.effect.Count != receipt.Count) {
		j.fail(exactlyOnce, "the request with %s has the receipt %+v, and its effect was %+v", r.key, *receipt, r.effect)
	}
}

// checkAccounts requires that each budget has been debited, or is about to be, exactly what its ended attempts held.
func (j *judge) checkAccounts() {
	policy := j.state.Policies["main"]
	if policy == nil {
		return
	}
	undebited := j.state.Undebited.Values()
	for _, b := range policy.Budgets {
		charged, owed := b.Account.Debited, model.GPUTime(0)
		for _, usage := range undebited {
			if strings.HasPrefix(usage.Account.Path, b.Account.Path) {
				charged += model.GPUTime(usage.Rate) * model.GPUTime(usage.To-usage.From)
			}
		}
		for _, leaf := range budgets {
			if strings.HasPrefix(leaf, b.Account.Path) {
				owed += j.owed[leaf]
			}
		}
		if charged != owed {
			j.fail(debitsExact, "%s is charged %d, and its attempts held %d", b.Account.Path, charged, owed)
		}
	}
}

// silenced requires that a node loses its lease only for trouble of its own, or in a split that outlasts the longer lease.
func (j *judge) silenced(s *cluster.State, names []string) {
	const massFactor, massNodes = 5, 3
	lease, split := spanOf(s.Settings.NodeLease), &j.nemesis
	present := len(slices.DeleteFunc(s.SortedNodes(), func(n *cluster.Node) bool { return n.Lost }))
	window := lease
	if split.splitUntil > j.now-lease {
		window = massFactor * lease
		// A node that joins counts as heard, so too few may seem silent.
		if present < massNodes || j.lastJoin > split.splitFrom-lease || j.now-split.splitFrom > window-lease {
			return
		}
	}
	for _, name := range names {
		if m := j.machineNamed(name); m != nil && m.agentID == s.Nodes[name].Agent && m.troubledUntil < j.now-window {
			j.fail(outagesStopNothing, "%s has lost its lease through no fault of its own", name)
		}
	}
}
