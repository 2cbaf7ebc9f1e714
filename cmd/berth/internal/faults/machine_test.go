package faults

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/pkg/model"
)

// machine is a node as it really is: its devices, and the supervisor that runs tasks on them whatever becomes of the agent.
type machine struct {
	*process
	spec      model.NodeSpec
	condition model.Condition
	agent     *agent

	// These are on its disk. The mark is the last round for which a task was started or forgotten.
	agentID string
	tasks   []*task
	mark    uint64
}

// task is a supervisor's record. It holds its devices while it runs.
type task struct {
	nodelink.Task
	running, stopping bool
	// started and ended are on the machine's clock.
	started, ended cluster.Time
	exit           cluster.Exit
	// A copy passes its probe from this true time on.
	healthyFrom cluster.Time
}

func (w *world) addMachine(spec model.NodeSpec) {
	m := &machine{spec: spec}
	m.process = &process{world: w, name: spec.Name, main: m.runAgent, onNode: true}
	w.machines = append(w.machines, m)
	m.wipe()
	m.trouble(0)
	m.start()
}

func (w *world) machineNamed(name string) *machine {
	for _, m := range w.machines {
		if m.name == name {
			return m
		}
	}
	return nil
}

func (m *machine) wipe() { m.agentID, m.tasks, m.mark = fmt.Sprintf("%08x", m.Uint32()), nil, 0 }

func (m *machine) powerOff() {
	m.kill()
	for _, t := range m.tasks {
		m.end(t, cluster.Exit{Lost: true})
	}
}

func (m *machine) scrap() {
	m.note("%s goes back to the provider", m.name)
	m.powerOff()
	m.main = func(life *scope) { life.ended = true }
	m.machines = slices.DeleteFunc(m.machines, func(other *machine) bool { return other == m })
}

func (m *machine) task(id cluster.TaskID) *task {
	for _, t := range m.tasks {
		if t.ID == id {
			return t
		}
	}
	return nil
}

// launch runs a command: "serve", "hang" or "crash" for a copy, and "work MILLISECONDS CODE" for a job, which keeps checkpoints.
func (m *machine) launch(t *task) {
	m.note("%s starts %s", m.name, t.ID)
	t.running, t.started, t.healthyFrom = true, m.clock(), cluster.Never
	m.judge.launched(m, t)
	m.changed(t)
	switch t.Command[0] {
	case "serve":
		m.sicken(t, m.between(100, 8*second))
	case "crash":
		m.endIn(m.between(10, second), t, cluster.Exit{Code: 1})
	case "work":
		work, _ := strconv.Atoi(t.Command[1])
		code, _ := strconv.Atoi(t.Command[2])
		m.endIn(span(work/t.ID.Number)+m.between(0, 300), t, cluster.Exit{Code: code})
	}
}

// sicken makes a copy fail its probe for a time.
func (m *machine) sicken(t *task, d span) {
	t.healthyFrom = m.now + d
	for _, delay := range []span{0, d} {
		m.after(delay, func() { m.life.do(func() { m.agent.probe(t) }) })
	}
}

func (m *machine) stop(t *task) {
	if t.running && !t.stopping {
		m.judge.interrupted(m, t)
		t.stopping = true
		m.endIn(oneOf(m.world, 1, m.between(1, spanOf(&t.Grace)+1), spanOf(&t.Grace)+1), t, cluster.Exit{Code: 143, Signal: "SIGTERM", Stopped: true})
	}
}

// killTask can take long, as it does for a process that is stuck in the driver.
func (m *machine) killTask(t *task) {
	m.seen["stray killed"]++
	m.judge.interrupted(m, t)
	t.stopping = true
	m.endIn(m.between(1, oneOf(m.world, 50, 10*second)), t, cluster.Exit{Code: 137, Signal: "SIGKILL", Stopped: true})
}

func (m *machine) endIn(d span, t *task, exit cluster.Exit) {
	m.after(d, func() { m.end(t, exit) })
}

func (m *machine) end(t *task, exit cluster.Exit) {
	if t.running {
		m.note("%s sees %s end: %+v", m.name, t.ID, exit)
		exit.Stopped = t.stopping && !exit.Lost
		t.running, t.ended, t.exit = false, m.clock(), exit
		m.changed(t)
	}
}

func (m *machine) changed(t *task) {
	a := m.agent
	a.later(m.between(0, 20), func() { a.changed(t) })
}
