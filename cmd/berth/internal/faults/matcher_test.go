package faults

import (
	"encoding/json"
	"fmt"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/internal/roster"
	"github.com/berth-scheduler/berth/services/matcher"
)

// matcherProcess stands in for services/matcher/run.go.
type matcherProcess struct {
	role  *role
	terms int
	// term is its latest, or nil.
	term *matcherTerm
}

// standBy starts from a new state, since a leader's may hold a round that was never stored.
func (m *matcherProcess) standBy(life *scope) {
	s := life.child()
	again := func() {
		s.ended = true
		m.standBy(life)
	}
	replica := s.follow()
	replica.catchUp(s, func() {
		m.role.stand(&candidate{scope: s, deposed: again, lead: func(term *scope) {
			replica.catchUp(term, func() {
				replica.ended = true
				m.terms++
				m.term = &matcherTerm{scope: term, state: replica.state, last: replica.position, fenced: again}
				m.term.lead(fmt.Sprintf("%s-%d", s.name, m.terms))
			})
		}})
	})
}

// matcherTerm reads, calls the core, stores, and only then acts.
type matcherTerm struct {
	*scope
	state  *cluster.State
	core   *matcher.Core
	roster *roster.Roster
	fenced func()
	// last is the end of the log, and backlog that of the inbox at the takeover.
	last          int
	read, backlog uint64

	// busy is set while it waits for the broker. What arrives meanwhile is kept in the fields below.
	busy               bool
	input              matcher.Input
	heartbeats         []nodelink.Heartbeat
	alarm, leaseCheck  timer
	rung, leaseChecked bool
}

func (t *matcherTerm) lead(name string) {
	t.core, t.roster, t.busy = matcher.NewCore(t.state), roster.New(t.state, t.monotonic(), t.sendOrders), true
	t.alarm = timer{scope: t.scope, ring: func() { t.rung = true; t.work() }}
	t.leaseCheck = timer{scope: t.scope, ring: func() { t.leaseChecked = true; t.tick(); t.work() }}
	t.tick()
	call(t.scope, func() int { return t.broker.inbox.length }, func(backlog int) {
		t.read, t.backlog = t.state.Inbox, uint64(backlog)
		t.round(matcher.Input{Elected: name}, func() {
			for _, m := range t.machines {
				t.tell(m, (*agent).beat)
			}
			t.scope.read(&t.broker.inbox, int(t.read), t.receive)
		})
	})
}

func (t *matcherTerm) tick() { t.leaseCheck.setIn(span(t.roster.Period().Milliseconds())) }

func (t *matcherTerm) receive(from, to int) {
	for _, message := range t.broker.messages[from:to] {
		for _, data := range message.proposals {
			proposal, err := cluster.DecodeProposal(data)
			if err != nil {
				t.fail(noCrash, "a proposal cannot be read: %v", err)
			}
			t.input.Proposals = append(t.input.Proposals, t.flaw.tamper(proposal, t.state))
		}
	}
	t.input.Inbox = uint64(to)
	t.work()
}

func (t *matcherTerm) hear(beat nodelink.Heartbeat) {
	t.heartbeats = append(t.heartbeats, beat)
	t.work()
}

// work takes what is ready in any order, as a select does.
func (t *matcherTerm) work() {
	for !t.busy && (t.rung || t.leaseChecked || t.input.Inbox > 0 || len(t.heartbeats) > 0) {
		switch pick := t.IntN(4); {
		case pick == 0 && t.rung:
			t.round(matcher.Input{}, nil)
		case pick == 1 && t.leaseChecked:
			t.checkLeases()
		case pick == 2 && t.input.Inbox > 0:
			in := t.input
			t.input = matcher.Input{}
			t.round(in, nil)
		case pick == 3:
			t.hearAll()
		}
	}
}

func (t *matcherTerm) hearAll() {
	for _, beat := range t.heartbeats {
		t.roster.Hear(beat, t.monotonic())
	}
	t.heartbeats = t.heartbeats[:0]
}

func (t *matcherTerm) checkLeases() {
	t.leaseChecked = false
	t.hearAll()
	contact := roster.Contact{Connected: t.connected(), Behind: t.read < t.backlog, Breaks: t.breaks}
	if t.flaw == leasesRunThroughOutages {
		contact = roster.Contact{Connected: true}
	}
	silent, alarm := t.roster.Review(contact, t.monotonic())
	if alarm != nil {
		t.seen["mass silence"]++
		t.note("%s raises the alarm: %+v", t.name, *alarm)
	}
	if len(silent) > 0 {
		t.judge.silenced(t.state, silent)
		t.round(matcher.Input{Silent: silent}, nil)
	}
}

// round calls then, if that is not nil, once the round is stored and acted on.
func (t *matcherTerm) round(in matcher.Input, then func()) {
	t.read = max(t.read, in.Inbox)
	in.Behind = t.read < t.backlog
	commit, wake, err := t.core.Round(t.clock(), in)
	if err != nil {
		t.fail(noCrash, "%s: %v", t.name, err)
	}
	act := func() {
		period := t.roster.Period()
		if t.roster.Inform(commit, in.Proposals, t.monotonic()); t.roster.Period() != period {
			t.tick()
		}
		if t.busy, t.rung = false, false; t.flaw != noWakeUps {
			t.alarm.setFor(wake)
		}
		if then != nil {
			then()
		}
	}
	if commit == nil {
		act()
		return
	}
	if t.flaw == actsBeforeStoring {
		t.roster.Inform(commit, in.Proposals, t.monotonic())
	}
	e, expected := &entry{writer: t, behind: in.Behind}, t.last
	if e.data, err = json.Marshal(commit); err != nil {
		t.fail(noCrash, "%s cannot encode a commit: %v", t.name, err)
	}
	t.busy = true
	call(t.scope, func() bool { return t.appendToLog(e, expected) }, func(stored bool) {
		if !stored {
			t.note("%s is fenced", t.name)
			t.fenced()
			return
		}
		t.last++
		act()
		t.work()
	})
}

func (t *matcherTerm) sendOrders(node string, orders nodelink.Orders) {
	if m := t.machineNamed(node); m != nil {
		t.tell(m, func(a *agent) { a.receive(&orders) })
	}
}

// tell reaches whichever agent the machine has when the message arrives.
func (t *matcherTerm) tell(m *machine, hear func(*agent)) {
	if t.connected() {
		m.carry(func() { m.life.do(func() { hear(m.agent) }) })
	}
}
