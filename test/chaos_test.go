//go:build chaos

package test

import (
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/pkg/events"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
	"github.com/berth-scheduler/berth/test/internal/verdict"
)

// harm does something to a member, and returns what undoes it.
type harm func(*harness.Member) (heal func())

func (s *stage) kill(m *harness.Member) func() {
	s.down[m] = true
	m.Kill()
	return func() {
		m.Start()
		delete(s.down, m)
	}
}

func (s *stage) freeze(m *harness.Member) func() {
	m.Freeze()
	return m.Thaw
}

func (s *stage) cut(m *harness.Member) func() { return s.links[m].Cut() }

// delay holds a leading matcher's next commit on its way, until its successor has made one.
func (s *stage) delay(m *harness.Member) func() {
	defer s.links[m].Mute()()
	spec := s.job(rand.Text(), 0)
	s.offered.Add(1)
	harness.Eventually(s.t, "another matcher has confirmed a job", func() bool { return s.submit(s.t.Context(), spec) == nil })
	return func() {}
}

// logLeader is the server whose loss stops every commit until there is another.
func (s *stage) logLeader() (leader *harness.Member) {
	conn := s.Insider()
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(s.t, err)
	harness.Eventually(s.t, "the log has a leader, and its replicas are current", func() bool {
		stream, err := js.Stream(s.t.Context(), bus.LogStream)
		if err != nil || slices.ContainsFunc(stream.CachedInfo().Cluster.Replicas, func(peer *jetstream.PeerInfo) bool { return !peer.Current }) {
			return false
		}
		for _, broker := range s.Brokers {
			if broker.Name == stream.CachedInfo().Cluster.Leader {
				leader = broker
			}
		}
		return leader != nil
	})
	return leader
}

type fault struct {
	name   string
	harm   harm
	victim func() *harness.Member
	// until, if set, waits for what the harm must lead to before it is undone.
	until func()
}

func (s *stage) faults() []fault {
	leader := func(among []*harness.Member) func() *harness.Member {
		return func() *harness.Member { return s.Leader(among) }
	}
	the := func(m *harness.Member) func() *harness.Member { return func() *harness.Member { return m } }
	// An agent's two nodes were last heard at different times, so their leases need not end together.
	lost := func(zone string) func() {
		return func() {
			s.AwaitNode(zone+"-0", model.NodeLost)
			s.AwaitNode(zone+"-1", model.NodeLost)
		}
	}
	// The client stays with the intake that last answered, so the first two faults each hit the one in use.
	return []fault{
		{"kill", s.kill, the(s.Intakes[0]), nil},
		{"freeze", s.freeze, the(s.Intakes[1]), nil},
		{"kill", s.kill, leader(s.Matchers), nil},
		{"freeze", s.freeze, leader(s.Ledgers), nil},
		{"kill", s.kill, the(s.Agents[0]), nil},
		{"kill", s.kill, s.logLeader, nil},
		{"freeze", s.freeze, leader(s.Matchers), nil},
		{"kill", s.kill, leader(s.Placers), nil},
		{"cut off", s.cut, the(s.Agents[1]), lost("b")},
		{"kill", s.kill, leader(s.Ledgers), nil},
		{"cut off", s.cut, leader(s.Matchers), nil},
		{"freeze", s.freeze, s.logLeader, nil},
		{"freeze", s.freeze, leader(s.Placers), nil},
		{"freeze", s.freeze, the(s.Agents[2]), lost("c")},
		{"cut off", s.cut, leader(s.Ledgers), nil},
		{"delay", s.delay, leader(s.Matchers), nil},
	}
}

// suffer has work go on with the fault, and again after it. It returns false if a member exits by itself.
func (s *stage) suffer(f fault) bool {
	victim, began := f.victim(), time.Now()
	heal := f.harm(victim)
	if !s.goOn() {
		return false
	}
	if f.until != nil {
		f.until()
	}
	heal()
	harness.Eventually(s.t, victim.Name+" is ready again", func() bool {
		ready, _ := victim.Health()
		return ready || s.casualty() != nil
	})
	defer func() {
		s.t.Logf("%s %s: over in %.1f s, with %d jobs done", f.name, victim.Name, time.Since(began).Seconds(), s.succeeded.Load())
	}()
	return s.goOn()
}

func TestChaosLosesNoJobHoldsNoGPUTwiceAndDebitsExactly(t *testing.T) {
	const jobs = 10_000
	s := newStage(t, 3)
	s.open("6s")
	s.startLoad(func(error) bool { return true })
	for i, faults := 0, s.faults(); i < len(faults) || s.acknowledged() < jobs; i++ {
		if !s.suffer(faults[i%len(faults)]) {
			t.Fatalf("%s has exited", s.casualty().Name)
		}
	}
	s.awaitCopies()
	s.finish()
	counts := s.requireNoBreach()
	t.Logf("%d jobs; the audit stream has %v", s.acknowledged(), counts)
	assert.GreaterOrEqual(t, counts[events.JobSucceeded], jobs)
	assert.GreaterOrEqual(t, counts[events.MatcherElected], 4)
	assert.GreaterOrEqual(t, counts[events.NodeLost], 4)
}

// A deposed matcher's late commit then lands in the log. Every reader stops at it, and so does a new process.
func TestChaosFailsWithoutFencing(t *testing.T) {
	unfenced := harness.BuildMutant(t, "../internal/bus/log.go", "WithExpectLastSequence(w.last.Sequence)", "WithExpectStream(LogStream)")
	s := newStage(t, 1)
	for _, matcher := range s.Matchers {
		matcher.Program = unfenced
	}
	s.open("6s")
	s.startLoad(func(error) bool { return !s.stopping.Load() })
	// The broker may drop the connection before the commit arrives.
	const chances = 10
	survived := 0
	for survived < chances && s.suffer(fault{"delay", s.delay, func() *harness.Member { return s.Leader(s.Matchers) }, nil}) {
		survived++
	}
	require.Less(t, survived, chances, "nothing came of taking the fence out")

	s.stopping.Store(true)
	for _, m := range slices.Concat(s.Matchers, s.Ledgers) {
		m.Kill()
		m.Program = ""
		m.Start()
	}
	harness.Eventually(t, "no matcher or ledger can go on", func() bool {
		return !slices.ContainsFunc(slices.Concat(s.Matchers, s.Ledgers), (*harness.Member).Running)
	})
	breaches := verdict.Judge(s.evidence())
	t.Logf("%d breaches, such as %v", len(breaches), breaches[:min(len(breaches), 3)])
	assert.True(t, slices.ContainsFunc(breaches, func(b verdict.Breach) bool { return b.Rule == verdict.NoJobLost }))
}
