package faults

import (
	"bytes"
	"encoding/json"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/cluster/clustertest"
)

// broker is JetStream: it may be away, and never loses what it has stored.
type broker struct {
	downUntil  cluster.Time
	log, inbox stream
	entries    []*entry
	messages   []message
	snapshots  [][]byte
}

func (b *broker) up(now cluster.Time) bool { return b.downUntil <= now }

// message is one of the inbox.
type message struct {
	sender    string
	proposals [][]byte
	// requests has the ids of those that users sent.
	requests []string
}

// entry is a message of the log.
type entry struct {
	data []byte
	// commit is decoded from data once, for every replica.
	commit *cluster.Commit
	// writer is the term that made it, whose state is still as the commit left it.
	writer *matcherTerm
	behind bool
}

// appendToLog is false if the writer is fenced. Like bus.LogWriter, it knows an entry that was stored and whose answer was lost.
func (w *world) appendToLog(e *entry, expected int) bool {
	b := &w.broker
	switch {
	case e.commit != nil:
		w.seen["append repeated"]++
		return true
	case expected != b.log.length && w.flaw != noFence:
		w.seen["append fenced"]++
		return false
	}
	w.note("log %d from %s: %s", b.log.length+1, e.writer.name, e.data)
	if err := json.Unmarshal(e.data, &e.commit); err != nil {
		w.fail(replays, "a commit cannot be read: %v", err)
	}
	b.entries = append(b.entries, e)
	w.judge.committed(e)
	e.writer = nil
	b.log.grow()
	return true
}

func (w *world) storeInInbox(m message) {
	b := &w.broker
	w.note("inbox %d from %s: %s", b.inbox.length+1, m.sender, m.proposals)
	b.messages = append(b.messages, m)
	b.inbox.grow()
	for _, id := range m.requests {
		w.judge.unanswered = append(w.judge.unanswered, sending{uint64(b.inbox.length), id})
	}
}

// replica is a copy of the state that follows the log, from its start or from any snapshot.
type replica struct {
	*reader
	state *cluster.State
	// applied sees each commit, and changed each batch of them. Either may be nil.
	applied func(*cluster.Commit)
	changed func()
	waiting []func() bool
}

func (s *scope) follow() *replica {
	r := &replica{state: cluster.New()}
	if stored := s.broker.snapshots; len(stored) > 0 && s.chance(80) {
		s.seen["start from a snapshot"]++
		r.state = s.restore(oneOf(s.world, stored...))
	}
	r.reader = s.child().read(&s.broker.log, int(r.state.Round), r.apply)
	s.replicas = append(s.replicas, r)
	return r
}

func (w *world) encode(s *cluster.State) []byte {
	snapshot, err := clustertest.Encode(s)
	if err != nil {
		w.fail(replays, "a snapshot cannot be taken: %v", err)
	}
	return snapshot
}

func (w *world) restore(snapshot []byte) *cluster.State {
	state, err := cluster.ReadSnapshot(bytes.NewReader(snapshot))
	if err != nil {
		w.fail(replays, "a snapshot cannot be read: %v", err)
	}
	return state
}

func (r *replica) apply(from, to int) {
	for _, e := range r.broker.entries[from:to] {
		if err := r.state.ApplyCommit(e.commit); err != nil {
			r.fail(replays, "%s cannot follow the log: %v", r.name, err)
		}
		if r.applied != nil {
			r.applied(e.commit)
		}
	}
	if r.changed != nil {
		r.changed()
	}
	waiting := r.waiting
	r.waiting = nil
	for _, done := range waiting {
		r.await(done)
	}
}

func (r *replica) await(done func() bool) {
	if !done() {
		r.waiting = append(r.waiting, done)
	}
}

// catchUp goes on once the replica has all that the log held when it was asked.
func (r *replica) catchUp(s *scope, then func()) {
	call(s, func() int { return s.broker.log.length }, func(last int) {
		r.await(func() bool {
			if r.position >= last {
				s.do(then)
			}
			return r.position >= last
		})
	})
}
