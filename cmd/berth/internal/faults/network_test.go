package faults

import "github.com/berth-scheduler/berth/internal/cluster"

const (
	// requestTimeout is how long a request to the broker waits before it is sent again.
	requestTimeout = 2 * second
	longestDelay   = minute
)

// weather is the percentage of messages that meet each fate.
type weather struct{ lost, late, repeated int }

// carry takes a message to or from a process. It may arrive never, late or twice, and so in any order.
func (p *process) carry(arrive func()) {
	if !p.connected() {
		return
	}
	if p.chance(p.weather.lost) {
		p.seen["message lost"]++
		p.trouble(0)
		return
	}
	delay := p.between(1, 5)
	if p.chance(p.weather.late) {
		p.seen["message late"]++
		delay = p.lateness()
		p.trouble(delay)
	}
	p.after(delay, arrive)
	if p.chance(p.weather.repeated) {
		p.seen["message repeated"]++
		p.after(p.lateness(), arrive)
	}
}

func (w *world) lateness() span { return w.between(5, oneOf(w, 100, second, 5*second, longestDelay)) }

// call sends a request to the broker until an answer comes. The broker serves every copy that reaches it, even if the caller has died.
func call[Answer any](s *scope, serve func() Answer, done func(Answer)) {
	answered := false
	var try func()
	try = func() {
		if answered {
			return
		}
		s.later(requestTimeout, try)
		s.carry(func() {
			if !s.broker.up(s.now) {
				return
			}
			answer := serve()
			s.carry(func() {
				s.do(func() {
					if !answered {
						answered = true
						done(answer)
					}
				})
			})
		})
	}
	try()
}

// propose calls stored once the inbox has the proposals. The real inbox drops most repeats by their id; this one drops none.
func (s *scope) propose(proposals []cluster.Proposal, stored func()) {
	m := message{sender: s.name}
	for _, proposal := range proposals {
		data, err := cluster.EncodeProposal(proposal)
		if err != nil {
			s.fail(noCrash, "%s cannot encode a proposal: %v", s.name, err)
		}
		m.proposals = append(m.proposals, data)
		if request, ok := proposal.(cluster.UserProposal); ok {
			m.requests = append(m.requests, request.Header().ID)
		}
	}
	call(s, func() bool { s.storeInInbox(m); return true }, func(bool) { stored() })
}

// reader follows a stream as an ordered consumer does: with no gap and no repeat, and with any lag.
type reader struct {
	*scope
	stream *stream
	// position is the sequence of the last message handed to take.
	position int
	take     func(from, to int)
	waking   bool
}

// stream is what readers need to know of one.
type stream struct {
	length  int
	readers []*reader
}

func (s *scope) read(from *stream, after int, take func(from, to int)) *reader {
	r := &reader{scope: s, stream: from, position: after, take: take}
	from.readers = append(from.readers, r)
	r.wake(0)
	return r
}

func (s *stream) grow() {
	s.length++
	live := s.readers[:0]
	for _, r := range s.readers {
		if !r.over() {
			live = append(live, r)
			r.wake(0)
		}
	}
	s.readers = live
}

func (r *reader) wake(pause span) {
	if r.waking || r.position >= r.stream.length {
		return
	}
	lag := r.between(1, 8)
	if r.slowUntil > r.now || r.chance(r.weather.lost+r.weather.late) {
		lag = r.between(100, 4*second)
	}
	r.waking = true
	r.later(pause+lag, r.fetch)
}

func (r *reader) fetch() {
	if r.waking = false; !r.connected() {
		r.wake(second)
		return
	}
	from := r.position
	if r.position = r.stream.length; r.chance(20) {
		r.position = from + 1 + r.IntN(r.stream.length-from)
	}
	r.take(from, r.position)
	r.wake(0)
}
