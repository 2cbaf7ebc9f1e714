package faults

import (
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/scaler"
)

// providerCalls stands in for services/scaler/calls.go and the provider's commands.
type providerCalls struct {
	*scope
	byNode map[string]*providerCall
	ended  func()
}

type providerStep struct {
	stop      bool
	requested cluster.Time
	failures  int
}

// providerCall has a report once it has ended.
type providerCall struct {
	providerStep
	report cluster.Proposal
}

func (r *role) runScaler(life *scope) {
	replica := life.follow()
	r.followAndLead(life, replica, func(term *scope) {
		calls := &providerCalls{scope: term, byNode: map[string]*providerCall{}}
		for name, instance := range replica.state.Instances {
			if instance.Phase == cluster.Launching {
				calls.byNode[name] = &providerCall{providerStep{requested: instance.Requested}, &cluster.RetireNode{Node: name, Why: "its scaler has gone", IfIdle: true}}
			}
		}
		calls.ended = keepProposing(term, replica, func(s *cluster.State, now cluster.Time) ([]cluster.Proposal, cluster.Time) {
			reports, retry := calls.follow(s, now)
			decided, review := scaler.Core{JoinTimeout: *duration(minute)}.Decide(s, now)
			return slices.Concat(reports, decided), min(retry, review)
		})
	})
}

func stepFor(s *cluster.State, instance *cluster.Instance) (step providerStep, wanted bool) {
	if instance == nil {
		return step, false
	}
	if step.requested, step.stop = instance.Requested, instance.Phase == cluster.Retiring; !step.stop {
		return step, instance.Phase == cluster.Launching
	}
	if instance.StopFailure != nil {
		step.failures = instance.StopFailure.Count
	}
	n := s.Nodes[instance.Name]
	return step, n == nil || len(n.LiveTasks()) == 0
}

func (c *providerCalls) follow(s *cluster.State, now cluster.Time) (reports []cluster.Proposal, wake cluster.Time) {
	for _, name := range slices.Sorted(maps.Keys(c.byNode)) {
		switch step, wanted := stepFor(s, s.Instances[name]); {
		case c.byNode[name].report == nil:
		case wanted && step == c.byNode[name].providerStep:
			reports = append(reports, c.byNode[name].report)
		default:
			delete(c.byNode, name)
		}
	}
	wake = cluster.Never
	for _, name := range slices.Sorted(maps.Keys(s.Instances)) {
		instance := s.Instances[name]
		switch step, wanted := stepFor(s, instance); {
		case !wanted || c.byNode[name] != nil:
		case instance.StopFailure != nil && instance.StopFailure.Until > now:
			wake = min(wake, instance.StopFailure.Until)
		default:
			c.begin(step, model.NodeSpec{Name: name, Hardware: instance.Hardware})
		}
	}
	return reports, wake
}

// begin asks the provider, which carries the request out even if the scaler has died meanwhile.
func (c *providerCalls) begin(step providerStep, node model.NodeSpec) {
	call, failure := &providerCall{providerStep: step}, ""
	if c.byNode[node.Name] = call; c.nemesis.loose && c.chance(20) {
		failure = "exit status 1"
	}
	c.after(c.between(100, 15*second), func() {
		switch m := c.machineNamed(node.Name); {
		case failure != "":
		case step.stop && m != nil:
			m.scrap()
		case !step.stop && m == nil && (!c.nemesis.loose || c.chance(85)):
			c.addMachine(node)
		}
		c.do(func() {
			if call.report = (&cluster.ReportLaunch{Node: node.Name, Failure: failure}); step.stop {
				call.report = &cluster.ReportStop{Node: node.Name, Failure: failure}
			}
			c.ended()
		})
	})
}
