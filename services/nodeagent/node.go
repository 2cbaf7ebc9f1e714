//go:build linux

package nodeagent

import (
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/runner"
)

// standing is how the latest orders see the node.
type standing int

const (
	unheard    standing = iota // there have been no full orders yet
	absent                     // unknown or lost
	outdated                   // ours, but registered with other hardware
	registered                 // ours
	taken                      // another agent's
)

// node is one node's state. Nothing that can block is done under its lock.
type node struct {
	agent *agent
	// spec's address may change, under the lock.
	spec model.NodeSpec
	// ownAddress is set if the address was configured, and does not follow the connection.
	ownAddress bool
	log        zerolog.Logger
	// gpus is nil unless the node has the machine's real cards.
	gpus *gpuHost
	// beatNow and reportNow wake the node's two senders.
	beatNow, reportNow chan struct{}

	mu       sync.Mutex
	standing standing
	// detailsStale means that the node is ours, but registered with another address or other labels, or from before a restore. Its tasks are not affected.
	detailsStale bool
	// condition is what the agent has found, and conditionDue is set while the inbox may lack it.
	condition    model.Condition
	conditionDue bool
	// mark has the highest round followed, by this agent or an earlier one.
	mark runner.Mark
	// epoch is ahead of the mark's while the journal may lack starts that the node made.
	epoch     uint64
	wantsFull bool
	partial   *nodelink.Orders
	beatEvery time.Duration
	wasReady  bool

	tasks map[runner.Key]*task
	// dropping counts the tasks that are being killed because orders no longer list them.
	dropping int
	// reports has the tasks with news for the inbox, oldest first.
	reports []*task
	join    joining
	// copies are the tasks that are probed, and probeNow tells of a new one.
	copies   map[runner.Key]*probed
	probeNow chan struct{}
	// secretless are the tasks whose secrets have not been asked for yet, and askNow tells of a new one.
	secretless []secretless
	askNow     chan struct{}
	// readers wait for a task to be heard of, to start or to end.
	readers map[cluster.TaskID]map[chan struct{}]bool
}

// task is kept until the log has its end, or no longer has the task.
type task struct {
	runner.Status
	// begin asks the supervisor to start or refuse the task. It is nil once that has been answered.
	begin func()
	// stop is the reason for stopping it, once there is one.
	stop    *string
	dropped bool
	// awaitsSecrets is set while neither the supervisor nor the cards know of it.
	awaitsSecrets bool
	// gpus is nil unless orders have given it real cards.
	gpus *tenancy

	// queued is set while the task is in the node's reports, and sending while a report of it is not yet stored.
	queued, sending bool
	// endStored is when the inbox last took its end.
	endStored time.Time
}

func newNode(a *agent, spec model.NodeSpec) *node {
	return &node{
		agent: a, spec: spec, ownAddress: spec.Address != "", log: a.log.With().Str("node", spec.Name).Logger(),
		beatNow: make(chan struct{}, 1), reportNow: make(chan struct{}, 1),
		mark: runner.Mark{Node: spec.Name}, wantsFull: true, beatEvery: defaultHeartbeat,
		copies: map[runner.Key]*probed{}, probeNow: make(chan struct{}, 1), askNow: make(chan struct{}, 1),
		tasks: map[runner.Key]*task{}, readers: map[cluster.TaskID]map[chan struct{}]bool{},
	}
}

func (n *node) key(id cluster.TaskID) runner.Key {
	return runner.Key{Node: n.spec.Name, Cluster: n.mark.Cluster, Task: id}
}

// adopt takes in what a supervisor knows, and repeats the requests that may not have reached it.
func (n *node) adopt(epoch uint64, mark runner.Mark, statuses []runner.Status) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.standing == unheard {
		n.epoch = epoch
		if mark.Node != "" {
			n.mark = mark
		}
	}
	known := map[runner.Key]bool{}
	for _, status := range statuses {
		known[status.Key] = true
		if t := n.tasks[status.Key]; t != nil {
			n.update(t, status)
		} else {
			// Full orders will say whether it is wanted, and what the log lacks of it.
			n.tasks[status.Key] = &task{Status: status}
			n.askForFullOrders()
		}
	}
	for key, t := range n.tasks {
		switch {
		case t.Ended != 0:
			continue
		case known[key]:
		case t.begin == nil:
			n.agent.runner.Refuse(n.mark, key, cluster.Exit{Lost: true}, reasonNoRecord)
		default:
			t.begin()
		}
		if t.dropped {
			n.agent.runner.Kill(key, reasonDropped)
		} else if t.stop != nil {
			n.agent.runner.Stop(key, *t.stop)
		}
	}
	n.settle()
}

func (n *node) changed(status runner.Status) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if t := n.tasks[status.Key]; t != nil {
		n.update(t, status)
		n.settle()
	}
}

func (n *node) update(t *task, status runner.Status) {
	t.begin = nil
	if t.Ended != 0 || t.Status == status {
		return
	}
	t.Status = status
	n.gpus.noteChange(t)
	n.wakeReaders(t.Task)
	n.log.Debug().Stringer("task", t.Task).Bool("ended", t.Ended != 0).Int("code", t.Exit.Code).Msg("a task changed")
	switch {
	case t.dropped && t.Ended != 0:
		n.dropping--
		delete(n.tasks, t.Key)
		n.forget(t)
	case !t.dropped && n.standing != unheard:
		n.report(t)
	}
}

// drop forgets the tasks that have ended. It kills the others, which are forgotten when they have.
func (n *node) drop(keys []runner.Key) {
	var forget []*task
	for _, key := range keys {
		switch t := n.tasks[key]; {
		case t == nil || t.dropped:
		case t.Ended != 0:
			t.dropped = true
			delete(n.tasks, key)
			forget = append(forget, t)
		default:
			t.dropped = true
			n.dropping++
			n.log.Warn().Stringer("task", key.Task).Msg("killing a task that the cluster no longer has here")
			n.agent.runner.Kill(key, reasonDropped)
		}
	}
	if len(forget) > 0 {
		n.forget(forget...)
	}
}

// settle does what has to wait until the node runs nothing but what its orders list.
func (n *node) settle() {
	n.gpus.settle()
	if n.dropping > 0 {
		return
	}
	if n.join.due {
		wake(n.reportNow)
	}
	if n.standing == registered && !n.detailsStale && !n.wasReady {
		n.wasReady = true
		n.agent.readied <- struct{}{}
	}
}

func (n *node) wakeReaders(id cluster.TaskID) {
	for reader := range n.readers[id] {
		wake(reader)
	}
}
