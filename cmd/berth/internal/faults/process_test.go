package faults

import (
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
)

// process is a program on a host of its own, with its own clock and its own link to the broker.
type process struct {
	*world
	name string
	// main is run at each start, and life is its scope.
	main func(*scope)
	life *scope

	frozenUntil, cutUntil, slowUntil cluster.Time
	skew                             span
	// breaks counts what a real connection shows of an outage: reconnections and failed writes.
	breaks uint64
	// troubledUntil is the end of the last fault of its own, as opposed to one of the broker or the whole network.
	troubledUntil cluster.Time
	// onNode is set for an agent, which a split of the network cuts off.
	onNode bool
}

func (p *process) start() {
	if !p.up() {
		p.life = &scope{process: p}
		p.main(p.life)
	}
}

func (p *process) kill() { p.life.ended, p.frozenUntil = true, 0 }

func (p *process) up() bool { return p.life != nil && !p.life.ended }

func (p *process) clock() cluster.Time { return p.now + p.skew }

// monotonic is the clock that timers follow, and that no step moves.
func (p *process) monotonic() time.Time { return p.now.UTC() }

func (p *process) connected() bool {
	return p.broker.up(p.now) && p.cutUntil <= p.now && (!p.onNode || p.nemesis.splitUntil <= p.now)
}

func (p *process) active() bool { return p.up() && p.frozenUntil <= p.now && p.connected() }

func (p *process) trouble(d span) { p.troubledUntil = max(p.troubledUntil, p.now+d) }

// scope is a part of a process's life, as a context is. What is due in it waits while the process is frozen, and is dropped once it has ended.
type scope struct {
	*process
	parent *scope
	ended  bool
}

func (s *scope) child() *scope { return &scope{process: s.process, parent: s} }

func (s *scope) over() bool { return s.ended || s.parent != nil && s.parent.over() }

func (s *scope) do(act func()) {
	switch {
	case s.over():
	case s.frozenUntil > s.now:
		// On waking, timers and messages race.
		s.later(s.frozenUntil-s.now+s.between(0, 3), act)
	default:
		act()
	}
}

func (s *scope) later(d span, act func()) { s.after(d, func() { s.do(act) }) }

// timer rings once, at the time that it was last set to.
type timer struct {
	*scope
	ring func()
	// due is in true time, and 0 while it is not set.
	due cluster.Time
}

func (t *timer) setIn(d span) {
	due := t.now + max(d, 1)
	if due == t.due {
		return
	}
	t.due = due
	t.later(due-t.now, func() {
		if t.due == due {
			t.due = 0
			t.ring()
		}
	})
}

// setFor takes a time on the process's clock, and like a real timer takes no notice of a later step.
func (t *timer) setFor(at cluster.Time) {
	if at == cluster.Never {
		t.due = 0
	} else {
		t.setIn(at - t.clock())
	}
}
