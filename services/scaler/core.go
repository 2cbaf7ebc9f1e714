// Package scaler grows managed pools for the jobs that wait, and shrinks them when they are idle.
package scaler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/plan"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Core is the scaler's decisions, as a deterministic function of state and time. It remembers
// nothing: until the log has its proposals it makes them again, and the matcher ignores the repeats.
type Core struct {
	// JoinTimeout is how long a node may take from being asked for to joining.
	JoinTimeout model.Duration
}

// Decide returns the proposals that the state calls for. It must be asked again when the state changes, and by wake.
func (c Core) Decide(s *cluster.State, now cluster.Time) (proposals []cluster.Proposal, wake cluster.Time) {
	d := &decision{state: s, now: max(now, s.Now), wake: cluster.Never, serial: s.NextInstance(), drawn: map[*cluster.Limit]int64{}}
	for _, pool := range s.PoolsOf(&model.Queue{}) {
		if pool.Managed() {
			d.pools = append(d.pools, d.survey(pool, c.JoinTimeout))
		}
	}
	if len(d.pools) == 0 {
		return nil, cluster.Never
	}
	d.planner = plan.New(s, d.now)
	d.serveWaiting()
	for _, p := range d.pools {
		d.fill(p)
		d.shrink(p)
	}
	// An after or a backoff that ends changes what waits, and leaves no event.
	return d.proposals, min(d.wake, s.NextDeadline(d.now))
}

// decision is one answer in the making.
type decision struct {
	state     *cluster.State
	planner   *plan.Planner
	now, wake cluster.Time
	pools     []*plannedPool
	proposals []cluster.Proposal
	serial    uint64
	// drawn is what the jobs served so far will take of each limit.
	drawn map[*cluster.Limit]int64
}

// plannedPool is a managed pool as it will be once the proposals so far have been carried out.
type plannedPool struct {
	*cluster.Pool
	size  cluster.PoolSize
	nodes []*plannedNode
	// crowded is how many nodes a job could not have, because the pool was at its largest.
	crowded int
}

// plannedNode is a node that is there or on its way, and what the jobs served so far leave of it.
type plannedNode struct {
	hardware *model.Hardware
	// node is nil until it has joined.
	node   *cluster.Node
	room   cluster.Room
	wanted bool
}

func (p *plannedPool) active() int { return p.size.Nodes - p.size.Retiring }

func (p *plannedPool) floor() int {
	if !p.Enabled() {
		return 0
	}
	return max(p.Spec.MinNodes, p.Warm)
}

// failedSince is when the provider last failed to start such a node, or 0 if it has not since an instant. Asking in this
// order gives every kind a turn, even if the backoff of one ends while the provider hangs on another.
func (p *plannedPool) failedSince(h *model.Hardware, since cluster.Time) cluster.Time {
	if setback := p.Setback(h.InstanceType, h.Zone); setback != nil && setback.At >= since {
		return setback.At
	}
	return 0
}

func (d *decision) wakeBy(t cluster.Time) {
	if t > d.now {
		d.wake = min(d.wake, t)
	}
}

func (d *decision) survey(pool *cluster.Pool, joinTimeout model.Duration) *plannedPool {
	p := &plannedPool{Pool: pool, size: d.state.SizeOf(pool)}
	for _, g := range d.state.Groups {
		for _, n := range g.Nodes {
			if g.In == pool && n.Open() {
				p.nodes = append(p.nodes, &plannedNode{hardware: &n.Hardware, node: n, room: n.RoomOnceYielded()})
			}
		}
	}
	for _, instance := range pool.Instances {
		if instance.Phase >= cluster.Joined {
			continue
		}
		p.nodes = append(p.nodes, &plannedNode{hardware: &instance.Hardware, room: cluster.EmptyRoom(&instance.Hardware)})
		if due := instance.Requested.Add(joinTimeout); due <= d.now {
			d.proposals = append(d.proposals, &cluster.ReportLaunch{Node: instance.Name, Failure: fmt.Sprintf("the node did not join within %s", joinTimeout)})
		} else {
			d.wakeBy(due)
		}
	}
	for _, setback := range pool.Setbacks {
		d.wakeBy(setback.Until)
	}
	return p
}

// mayStart reports whether the provider may be asked for such a node now.
func (d *decision) mayStart(p *plannedPool, h *model.Hardware) bool {
	setback := p.Setback(h.InstanceType, h.Zone)
	return (setback == nil || setback.Until <= d.now) && !d.state.Overpriced(p.Pool, h)
}

func (d *decision) launch(p *plannedPool, h model.Hardware) *plannedNode {
	d.proposals = append(d.proposals, &cluster.LaunchNode{Serial: d.serial, Pool: h.Pool, InstanceType: h.InstanceType, Zone: h.Zone})
	d.serial++
	p.size.Add(&h)
	p.nodes = append(p.nodes, &plannedNode{hardware: &h, room: cluster.EmptyRoom(&h)})
	return p.nodes[len(p.nodes)-1]
}

// fill brings a pool up to its minimum or desired size, with the first type and zone that can be had.
// It does not while a job waits for room in the pool, or it would take that room.
func (d *decision) fill(p *plannedPool) {
	// After this long a failure no longer keeps a kind from being the first to be tried.
	const forgiven = model.Duration(time.Hour)
	var kinds []model.Hardware
	for _, instanceType := range p.Spec.InstanceTypes {
		for _, zone := range p.Zones() {
			if h, known := d.state.Template(p.Pool, instanceType, zone); known {
				kinds = append(kinds, h)
			}
		}
	}
	since := d.now.Add(-forgiven)
	slices.SortStableFunc(kinds, func(a, b model.Hardware) int { return cmp.Compare(p.failedSince(&a, since), p.failedSince(&b, since)) })
	for _, h := range kinds {
		for p.crowded == 0 && p.active() < p.floor() && d.mayStart(p, &h) && p.Takes(p.size, &h, 1) {
			d.launch(p, h)
		}
	}
}

// shrink gives back the nodes that have been idle for long enough, that are in a waiting job's way, or that are above the maximum.
func (d *decision) shrink(p *plannedPool) {
	own := slices.DeleteFunc(slices.Clone(p.nodes), func(n *plannedNode) bool { return n.node == nil || d.state.Instances[n.node.Name] == nil })
	// Idle ones first, and of those the one that has been idle longest.
	busy := func(n *plannedNode) int {
		if d.state.Idle(n.node) && !n.wanted {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(own, func(a, b *plannedNode) int {
		return cmp.Or(cmp.Compare(busy(a), busy(b)), cmp.Compare(a.node.LastUsed, b.node.LastUsed))
	})
	timeout := *cmp.Or(p.Spec.IdleTimeout, new(model.DefaultIdleTimeout))
	for _, n := range own {
		retire := &cluster.RetireNode{Node: n.node.Name, IfIdle: true}
		switch due := n.node.LastUsed.Add(timeout); {
		case p.active() > p.Spec.MaxNodes:
			retire.Why, retire.IfIdle = "the pool is above its maximum", false
		case busy(n) > 0:
			return
		case !p.Enabled():
			retire.Why = "the pool is disabled"
		case p.crowded > p.size.Retiring:
			retire.Why = "it is idle, and a waiting job needs another kind of node in its place"
		case p.size.Joined() <= p.floor():
			return
		case due > d.now:
			d.wakeBy(due)
			return
		default:
			retire.Why = fmt.Sprintf("it has been idle for %s", timeout)
		}
		d.proposals = append(d.proposals, retire)
		p.size.Retiring++
	}
}
