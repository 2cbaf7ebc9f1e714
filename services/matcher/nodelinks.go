package matcher

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
)

const (
	// heartbeatsPerLease leaves room for several to be lost.
	heartbeatsPerLease = 6
	// When most nodes fall silent together the fault is more likely here than
	// there, so their leases last this many times as long.
	massSilenceFactor = 5
	massSilenceNodes  = 3
)

// nodeLinks hears heartbeats and sends orders. It is used only between rounds, when the state is what the log has.
type nodeLinks struct {
	conn         *bus.Conn
	state        *cluster.State
	subscription *nats.Subscription
	heartbeats   chan *nats.Msg
	leaseCheck   *time.Ticker

	// ordered is the round of the last orders sent to each registered node.
	ordered map[string]uint64
	heard   map[string]time.Time
	// Leases run from no earlier than listening, since when this matcher has been awake and connected.
	listening, checked time.Time
	breaks             uint64
	period             time.Duration
	alarmed            bool
}

func listenToNodes(conn *bus.Conn, state *cluster.State) (*nodeLinks, error) {
	l := &nodeLinks{
		conn: conn, state: state, heartbeats: make(chan *nats.Msg, 1<<15), leaseCheck: time.NewTicker(time.Hour),
		ordered: map[string]uint64{}, heard: map[string]time.Time{},
	}
	l.followSettings()
	var err error
	if l.subscription, err = conn.NATS.ChanSubscribe(nodelink.HeartbeatSubject, l.heartbeats); err != nil {
		return nil, fmt.Errorf("listen for heartbeats: %w", err)
	}
	return l, nil
}

func (l *nodeLinks) close() {
	l.leaseCheck.Stop()
	_ = l.subscription.Unsubscribe() // fails only when the connection is closed anyway
}

// followSettings starts the leases afresh if their length has changed, and reports whether it had.
func (l *nodeLinks) followSettings() bool {
	period := time.Duration(*l.state.Settings.NodeLease) / heartbeatsPerLease
	if period == l.period {
		return false
	}
	l.period, l.listening, l.checked = period, time.Now(), time.Now()
	l.leaseCheck.Reset(period)
	return true
}

func (l *nodeLinks) rollCall() { l.publish(nodelink.RollCallSubject, nil) }

// publish does not retry: a node's next heartbeat shows what it has missed.
func (l *nodeLinks) publish(subject string, data []byte) {
	if err := l.conn.NATS.Publish(subject, data); err != nil {
		l.conn.Log.Debug().Err(err).Str("subject", subject).Msg("could not send to a node")
	}
}

func (l *nodeLinks) hear(msg *nats.Msg) {
	var beat nodelink.Heartbeat
	if err := json.Unmarshal(msg.Data, &beat); err != nil || beat.Node == "" {
		l.conn.Log.Warn().Msg("ignored a malformed heartbeat")
		return
	}
	n := l.state.Nodes[beat.Node]
	registered := n != nil && !n.Lost && n.Agent == beat.Agent
	if registered {
		l.heard[n.Name] = time.Now()
	}
	if !registered || beat.Round == 0 || beat.Round != l.ordered[beat.Node] {
		l.sendAll(beat.Node)
	}
}

// silent lists the nodes whose lease has run out.
func (l *nodeLinks) silent(failedRenewals uint64) []string {
	now, breaks := time.Now(), l.conn.NATS.Stats().Reconnects+failedRenewals
	if !l.conn.NATS.IsConnected() || breaks != l.breaks || now.Sub(l.checked) > 3*l.period {
		// This matcher was cut off or stalled, so it cannot know who was silent.
		l.listening, l.breaks = now, breaks
	}
	l.checked = now
	for range len(l.heartbeats) {
		l.hear(<-l.heartbeats)
	}
	lease := l.period * heartbeatsPerLease
	// Half a lease, since nodes that fall silent together were last heard at different times.
	missing, present := l.silentFor(now, lease/2)
	mass := len(missing) >= massSilenceNodes && 2*len(missing) > present
	if mass && !l.alarmed {
		l.conn.Log.Error().Int("silent", len(missing)).Int("nodes", present).Msg("most nodes fell silent at once: suspecting the network, and waiting longer")
	}
	if l.alarmed = mass; mass {
		lease *= massSilenceFactor
	}
	expired, _ := l.silentFor(now, lease)
	return expired
}

func (l *nodeLinks) silentFor(now time.Time, d time.Duration) (names []string, present int) {
	for name, n := range l.state.Nodes {
		if n.Lost {
			continue
		}
		if present++; now.Sub(l.listening) > d && now.Sub(l.heard[name]) > d {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, present
}
