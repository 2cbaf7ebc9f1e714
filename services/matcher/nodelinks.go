package matcher

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/internal/roster"
)

// ordersBytes is the size above which orders are split, to stay under the broker's limit.
const ordersBytes = 900 << 10

// nodeLinks carries heartbeats to the roster, and its orders to the nodes.
type nodeLinks struct {
	conn         *bus.Conn
	roster       *roster.Roster
	subscription *nats.Subscription
	heartbeats   chan *nats.Msg
	leaseCheck   *time.Ticker
	// gatewayKey goes into every copy's orders.
	gatewayKey string
	// behind is as it was in the last round.
	behind bool
}

func listenToNodes(conn *bus.Conn, state *cluster.State) (*nodeLinks, error) {
	key, err := conn.GatewayKey()
	if err != nil {
		return nil, err
	}
	l := &nodeLinks{conn: conn, gatewayKey: key.Public, heartbeats: make(chan *nats.Msg, 1<<15)}
	l.roster = roster.New(state, time.Now(), l.send)
	l.leaseCheck = time.NewTicker(l.roster.Period())
	if l.subscription, err = conn.NATS.ChanSubscribe(nodelink.AllHeartbeats, l.heartbeats); err != nil {
		return nil, fmt.Errorf("listen for heartbeats: %w", err)
	}
	return l, nil
}

func (l *nodeLinks) close() {
	l.leaseCheck.Stop()
	_ = l.subscription.Unsubscribe() // fails only when the connection is closed anyway
}

// inform takes the outcome of a round, once that is stored.
func (l *nodeLinks) inform(commit *cluster.Commit, in Input) {
	l.behind = in.Behind
	period := l.roster.Period()
	if l.roster.Inform(commit, in.Proposals, time.Now()); l.roster.Period() != period {
		l.leaseCheck.Reset(l.roster.Period())
	}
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
	if err := json.Unmarshal(msg.Data, &beat); err != nil || beat.Node != nodelink.Sender(msg.Subject) {
		l.conn.Log.Warn().Str("subject", msg.Subject).Msg("ignored a malformed heartbeat")
		return
	}
	l.roster.Hear(beat, time.Now())
}

// silent lists the nodes whose lease has run out.
func (l *nodeLinks) silent(failedRenewals uint64) []string {
	contact := roster.Contact{Connected: l.conn.NATS.IsConnected(), Behind: l.behind, Breaks: l.conn.NATS.Stats().Reconnects + failedRenewals}
	now := time.Now()
	for range len(l.heartbeats) {
		l.hear(<-l.heartbeats)
	}
	expired, alarm := l.roster.Review(contact, now)
	if alarm != nil {
		l.conn.Log.Error().Int("silent", alarm.Silent).Int("nodes", alarm.Nodes).Msg("most nodes fell silent at once: suspecting the network, and waiting longer")
	}
	return expired
}

func (l *nodeLinks) send(name string, orders nodelink.Orders) {
	for i := range orders.Tasks {
		if c := orders.Tasks[i].Copy; c != nil {
			c.GatewayKey = l.gatewayKey
		}
	}
	for rest := orders.Tasks; ; orders.Part++ {
		orders.Tasks, orders.More = rest, false
		data, err := json.Marshal(orders)
		for err == nil && len(data) > ordersBytes && len(orders.Tasks) > 1 {
			orders.Tasks, orders.More = orders.Tasks[:len(orders.Tasks)/2], true
			data, err = json.Marshal(orders)
		}
		if err != nil {
			l.conn.Log.Error().Err(err).Str("node", name).Msg("could not encode orders")
			return
		}
		l.publish(nodelink.OrdersSubject(name), data)
		if rest, orders.Gone = rest[len(orders.Tasks):], nil; len(rest) == 0 {
			return
		}
	}
}
