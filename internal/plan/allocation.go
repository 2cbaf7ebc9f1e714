package plan

import (
	"maps"
	"math"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/fit"
	"github.com/berth-scheduler/berth/pkg/model"
)

// eachKind visits each kind of node that the cluster has, open or not, and each that a managed pool could add, with their numbers.
// A pool's further nodes are all taken to be of its kind with the highest rate.
func eachKind(s *cluster.State, meter model.Meter, visit func(h *model.Hardware, nodes int)) {
	for _, g := range s.Groups {
		visit(&g.Hardware, len(g.Nodes))
	}
	for _, pool := range s.Pools {
		var kinds []model.Hardware
		for _, instanceType := range pool.Spec.InstanceTypes {
			if h, known := s.Template(pool, instanceType, pool.Zones()[0]); known {
				kinds = append(kinds, h)
			}
		}
		slices.SortStableFunc(kinds, func(a, b model.Hardware) int { return int(s.NodeRate(meter, &b) - s.NodeRate(meter, &a)) })
		for i := range kinds {
			if size := s.SizeOf(pool); i == 0 {
				visit(&kinds[i], max(pool.Spec.MaxNodes-size.Joined()-size.Retiring, 0))
			} else {
				visit(&kinds[i], 0)
			}
		}
	}
}

// CopyRate is the most that one copy could be charged. It is false if no node that the cluster has, or could start, suits the copy.
func CopyRate(s *cluster.State, spec *model.JobSpec, queue *model.Queue, meter model.Meter) (rate model.Milli, suits bool) {
	for _, o := range cluster.ShapeOf(spec, meter).Options {
		eachKind(s, meter, func(h *model.Hardware, _ int) {
			if need, verdict := fit.Suits(&o, queue, h); verdict == fit.Fits {
				rate, suits = max(rate, s.RateOn(meter, h, need)), true
			}
		})
	}
	return rate, suits
}

// Allocation is what a budget's copies may hold together: its part of what its policy's queues could use, and no more than
// a hard cap lets it keep up. Lost and drained nodes count, or the loss of a zone would forbid its own repair.
func Allocation(s *cluster.State, b *cluster.Budget, queues []*model.Queue) model.Milli {
	policy := b.Policy.Spec
	var capacity model.Milli
	eachKind(s, policy.Meter, func(h *model.Hardware, nodes int) {
		if slices.ContainsFunc(queues, func(q *model.Queue) bool {
			return q.Policy == policy.Name && cluster.UsesPool(q, h.Pool) && cluster.AllowsType(q, h.InstanceType)
		}) {
			capacity += s.NodeRate(policy.Meter, h) * model.Milli(nodes)
		}
	})
	allocation := b.Fraction * float64(capacity)
	const millisecondsPerHour, rounding = 3_600_000, 1e-6
	for _, step := range b.Path {
		if hours := step.Spec.MaxGPUHours; hours != nil {
			allocation = min(allocation, *hours*millisecondsPerHour/float64(cluster.Milliseconds(*policy.Window))*float64(model.One))
		}
	}
	return model.Milli(math.Floor(allocation + rounding))
}

// Overdraft returns what the other copies of a copy's budget hold and claim, and whether that leaves the allocation no room for it.
// They count until they have exited, whatever their revision or service. So that a service which fills its
// allocation can still change, one that has a copy with devices may go beyond it by one more.
func (p *Planner) Overdraft(j *cluster.Job, option int) (held, allocation model.Milli, over bool) {
	rate := p.Demand(j, option).MostRate
	if j.Copy == nil || j.Account == nil || j.Claim != nil || rate == 0 {
		return 0, 0, false
	}
	held = j.Account.CopyRate
	for _, other := range p.state.Claimants {
		if other != j && other.Copy != nil && other.Account == j.Account {
			held += other.Claim.Rate
		}
	}
	allocation = p.Allocation(j.Account.Budget)
	running := func(other *cluster.Job) bool { return other.Live() != nil && other.Account == j.Account }
	return held, allocation, held > allocation || held+rate > allocation && !slices.ContainsFunc(j.Copy.Service.Copies, running)
}

// Allocation is the function of that name, for the state's queues.
func (p *Planner) Allocation(b *cluster.Budget) model.Milli {
	if _, known := p.allocations[b]; !known {
		if p.allocations == nil {
			p.allocations = map[*cluster.Budget]model.Milli{}
		}
		p.allocations[b] = Allocation(p.state, b, slices.Collect(maps.Values(p.state.Queues)))
	}
	return p.allocations[b]
}
