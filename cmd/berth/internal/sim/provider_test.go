package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/scaler"
)

const (
	bootTime    = model.Duration(30 * time.Second)
	joinTimeout = model.Duration(5 * time.Minute)
)

// provider stands in for the scaler's shell and its commands, around the real core.
type provider struct {
	// faults are by instance type: "empty" has no capacity, "silent" starts nodes that never join, and "stuck" cannot stop them.
	faults map[string]string
	// machines are those that it runs, with when each will join, or Never once it has or if it will not.
	machines map[string]cluster.Time
	wake     cluster.Time
}

func newProvider() *provider {
	return &provider{faults: map[string]string{}, machines: map[string]cluster.Time{}, wake: cluster.Never}
}

// act does what is due now, and reports whether it proposed anything.
func (p *provider) act(w *world) bool {
	proposals, wake := scaler.Core{JoinTimeout: joinTimeout}.Decide(w.state, w.now)
	for _, name := range slices.Sorted(maps.Keys(w.state.Instances)) {
		instance, node := w.state.Instances[name], w.state.Nodes[name]
		fault := p.faults[instance.InstanceType]
		switch {
		case instance.Phase == cluster.Launching && fault == "empty":
			proposals = append(proposals, &cluster.ReportLaunch{Node: name, Failure: "the provider has no capacity"})
		case instance.Phase == cluster.Launching:
			if p.machines[name] = w.now.Add(bootTime); fault == "silent" {
				p.machines[name] = cluster.Never
			}
			proposals = append(proposals, &cluster.ReportLaunch{Node: name})
		case instance.Phase == cluster.Launched && p.machines[name] <= w.now:
			p.machines[name] = cluster.Never
			proposals = append(proposals, &cluster.JoinNode{Spec: model.NodeSpec{Name: name, Hardware: instance.Hardware}, Agent: "sim", Round: w.state.Round})
		case instance.Phase == cluster.Launched:
			wake = min(wake, p.machines[name])
		case instance.Phase != cluster.Retiring || node != nil && slices.ContainsFunc(node.Tasks, func(t *cluster.Task) bool { return t.Ended == 0 }):
		case instance.StopFailure != nil && instance.StopFailure.Until > w.now:
			wake = min(wake, instance.StopFailure.Until)
		case fault == "stuck":
			proposals = append(proposals, &cluster.ReportStop{Node: name, Failure: "exit status 1"})
		default:
			delete(p.machines, name)
			proposals = append(proposals, &cluster.ReportStop{Node: name})
		}
	}
	if p.wake = wake; len(proposals) > 0 {
		w.propose(proposals...)
	}
	return len(proposals) > 0
}
