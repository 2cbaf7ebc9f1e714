package explain

import (
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Budgets lists every policy's tree, each parent before its children, with the ratios that the matcher sorts by.
func (v *View) Budgets() []model.BudgetStatus {
	waiting := map[*cluster.Account]int{}
	count := func(leaf *cluster.Account, jobs int) {
		for a := leaf; a != nil; a = a.Parent {
			waiting[a] += jobs
		}
	}
	for _, line := range v.state.Lines {
		count(line.Account, line.Waiting)
	}
	for _, j := range v.state.Claimants {
		count(j.Account, 1)
	}
	list := []model.BudgetStatus{}
	for _, name := range slices.Sorted(maps.Keys(v.state.Policies)) {
		policy := v.state.Policies[name]
		ranking := v.planner.Ranking(policy)
		for _, b := range policy.Budgets {
			allocation, used := ranking.Allocation(b)/float64(model.GPUHour), b.Account.Used(v.now).Hours()
			list = append(list, model.BudgetStatus{
				Policy: name, Name: b.Account.Path, Leaf: b.Leaf(), Meter: policy.Spec.Meter, Share: b.Spec.Share, Fraction: b.Fraction,
				AllocationGPUs: ranking.AllocationGPUs(b), AllocationGPUHours: allocation,
				UsedGPUHours: used, PledgedGPUHours: b.Account.Pledged(v.now).Hours(), BalanceGPUHours: allocation - used,
				MaxGPUHours: b.Spec.MaxGPUHours, Ratio: ranking.Ratio(b), Rank: ranking.Place(b),
				Debited: b.Account.Debited, RunningGPUs: b.Account.RunningGPUs, WaitingJobs: waiting[b.Account],
			})
		}
	}
	return list
}
