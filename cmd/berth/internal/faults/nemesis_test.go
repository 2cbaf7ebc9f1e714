package faults

import (
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// nemesis causes the faults. Each ends by itself.
type nemesis struct {
	// loose is set while faults go on.
	loose bool
	// quietAt is when the last fault will have ended.
	quietAt cluster.Time
	// The last split of the network, which cut every node off.
	splitFrom, splitUntil cluster.Time
	// stepped is set once any clock has been wrong.
	stepped bool
}

type fault struct {
	name  string
	cause func(*world)
}

var faults = []fault{
	{"service crash", func(w *world) { w.crash(w.anyService()) }},
	{"service freeze", func(w *world) { w.freeze(w.anyService()) }},
	{"service cut", func(w *world) { w.cut(w.anyService()) }},
	{"service lag", func(w *world) { p := w.anyService(); p.slowUntil = w.now + w.lasting(p.name, "lags") }},
	{"service clock", func(w *world) { w.stepClock(w.anyService()) }},
	{"lease freed", func(w *world) { oneOf(w, w.roles[0], oneOf(w, w.roles...)).elect() }},
	{"broker outage", (*world).stopBroker},
	{"network split", (*world).split},
	{"bad weather", (*world).changeWeather},
	{"old proposals", (*world).echo},
	{"agent crash", func(w *world) { w.crash(w.anyMachine().process) }},
	{"agent freeze", func(w *world) { w.freeze(w.anyMachine().process) }},
	{"agent cut", func(w *world) { w.cut(w.anyMachine().process) }},
	{"agent clock", func(w *world) { w.stepClock(w.anyMachine().process) }},
	{"power loss", (*world).losePower},
	{"card fault", (*world).breakCard},
	{"copy sick", (*world).sickenCopy},
}

// unleash runs the storm. Each run leaves some kinds of fault out, so that the others come thick and nothing masks them.
func (w *world) unleash() {
	kinds := slices.DeleteFunc(slices.Clone(faults), func(kind fault) bool { return w.chance(40) || !w.flaw.exposedBy(kind) })
	w.nemesis.loose = true
	w.changeWeather()
	for end, pause := w.now+stormLength, oneOf(w, 6*second, 15*second, 40*second); w.now < end; {
		if w.runFor(w.between(0, pause)); len(kinds) > 0 {
			kind := oneOf(w, kinds...)
			w.seen[kind.name]++
			kind.cause(w)
		}
	}
	w.nemesis.loose, w.weather = false, weather{}
	w.runFor(max(w.nemesis.quietAt-w.now, longestDelay))
	for _, p := range w.processes() {
		p.skew = 0
	}
	w.note("the faults have ended")
}

func (w *world) processes() []*process {
	all := slices.Clone(w.services)
	for _, m := range w.machines {
		all = append(all, m.process)
	}
	return all
}

// anyService favours the leaders, and among them the matcher's.
func (w *world) anyService() *process {
	if holder := oneOf(w, w.roles[0], oneOf(w, w.roles...)).holder; holder != nil && w.chance(70) {
		return holder.process
	}
	return oneOf(w, w.services...)
}

func (w *world) anyMachine() *machine { return oneOf(w, w.machines...) }

// lasting draws how long a fault lasts.
func (w *world) lasting(who, what string) span {
	d := w.between(leaseLife, oneOf(w, 4*second, 4*second, 15*second, 50*second, 100*second))
	w.nemesis.quietAt = max(w.nemesis.quietAt, w.now+d+1)
	w.note("fault: %s %s for %s", who, what, duration(d))
	return d
}

func (w *world) crash(p *process) {
	d := w.lasting(p.name, "is down")
	p.kill()
	p.trouble(d)
	w.after(d, p.start)
}

func (w *world) freeze(p *process) {
	d := w.lasting(p.name, "is frozen")
	p.frozenUntil = max(p.frozenUntil, w.now+d)
	p.trouble(d)
}

func (w *world) cut(p *process) {
	d := w.lasting(p.name, "is cut off")
	p.cutUntil = max(p.cutUntil, w.now+d)
	p.trouble(d)
	w.after(d, func() { p.breaks++ })
}

func (w *world) stepClock(p *process) {
	far := oneOf(w, second, 30*second, 10*minute)
	p.skew, w.nemesis.stepped = oneOf(w, 0, w.between(-far, far), w.between(-far, far)), true
	w.note("fault: the clock of %s is now off by %s", p.name, duration(p.skew))
}

func (w *world) stopBroker() {
	d := w.lasting("the broker", "is down")
	w.broker.downUntil = max(w.broker.downUntil, w.now+d)
	w.after(d, func() {
		for _, p := range w.services {
			p.breaks++
		}
	})
}

func (w *world) split() {
	if w.nemesis.splitUntil+minute < w.now {
		w.nemesis.splitFrom, w.nemesis.splitUntil = w.now, w.now+w.lasting("every node", "is cut off")
	}
}

// echo stores some of one sender's messages again, whatever their age, as if they had been stuck in a frozen server.
func (w *world) echo() {
	if stored := w.broker.messages; len(stored) > 0 && w.broker.up(w.now) {
		sender, percent := oneOf(w, oneOf(w, stored...).sender, w.anyMachine().name), oneOf(w, 10, 50)
		for _, m := range stored {
			if m.sender == sender && w.chance(percent) {
				w.storeInInbox(m)
			}
		}
	}
}

func (w *world) changeWeather() {
	percent := func() int { return oneOf(w, 0, 2, 5, 20) }
	w.weather = weather{lost: percent(), late: percent(), repeated: percent()}
	w.note("fault: the weather is %+v", w.weather)
}

// losePower ends a machine's tasks. Sometimes it comes back with an empty disk, and so as another agent.
func (w *world) losePower() {
	m := w.anyMachine()
	w.note("fault: %s loses power", m.name)
	if m.powerOff(); w.chance(30) {
		w.note("fault: %s loses its disk", m.name)
		m.wipe()
	}
	w.crash(m.process)
}

func (w *world) breakCard() {
	m := w.anyMachine()
	set := func(faults ...model.GPUFault) {
		m.condition = model.Condition{Faults: faults}
		m.life.do(func() {
			m.agent.conditionDue = true
			m.agent.reporter.wake()
		})
	}
	set(model.GPUFault{GPU: w.IntN(m.spec.GPUs), Message: "Xid 79", Since: m.clock().UTC(), Draining: w.chance(30)})
	w.after(w.lasting(m.name, "has a faulty card"), func() { set() })
}

func (w *world) sickenCopy() {
	m := w.anyMachine()
	for _, t := range m.tasks {
		if t.running && t.Command[0] == "serve" {
			m.sicken(t, w.lasting(t.ID.String(), "fails its probe"))
		}
	}
}
