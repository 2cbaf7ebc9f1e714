package spread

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

// Rate is the most that one copy could be charged. It is false if no node that the cluster has, or could start, suits the copy.
func Rate(s *cluster.State, spec *model.JobSpec, queue *model.Queue, meter model.Meter) (rate model.Milli, suits bool) {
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

// Allowed is how many copies a service's budget has room for, once the older services that it pays for have theirs.
func Allowed(s *cluster.State, v *cluster.Service) int {
	budgetOf := func(v *cluster.Service) *cluster.Budget { return s.Budget(v.Current().Policy, v.Spec.Budget) }
	b := budgetOf(v)
	if b == nil {
		return math.MaxInt32
	}
	left := Allocation(s, b, slices.Collect(maps.Values(s.Queues)))
	for _, other := range s.Services {
		if budgetOf(other) != b {
			continue
		}
		job, allowed := other.Current().Job, math.MaxInt32
		rate, _ := Rate(s, job, s.Queues[job.Queue], b.Policy.Spec.Meter)
		if rate > 0 {
			allowed = int(left / rate)
		}
		if other == v {
			return allowed
		}
		left -= rate * model.Milli(min(allowed, *other.Spec.Copies))
	}
	return 0
}
