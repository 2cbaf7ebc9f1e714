package fairshare

import (
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// A debug job is small, short and new. It goes before other budgeted jobs, and
// may displace anyone past contract, since someone is sitting and waiting for it.
const (
	debugGPUs     = 2 * model.One
	debugContract = model.Duration(15 * time.Minute)
	// debugAllowance is the part of a leaf's allocation that debug contracts may add up to.
	debugAllowance = 0.25
	// debugFloor is the least that one contract counts for, so that tiny ones are no way round the allowance.
	debugFloor = model.Duration(5 * time.Minute)
)

// ShortAndNew reports whether a job on these terms is a debug job if it is also small, and its leaf has allowance left.
func ShortAndNew(t *cluster.Terms) bool {
	return !t.Resumed && t.Contract > 0 && t.Contract <= debugContract
}

// Debug reports whether a budgeted job that takes at most so many GPUs is a debug job.
func (r *Ranking) Debug(j *cluster.Job, gpus model.Milli) bool {
	if !ShortAndNew(&j.Terms) || gpus == 0 || gpus > debugGPUs {
		return false
	}
	spent := j.Account.DebugContracts.InWindow(r.now, *r.policy.Spec.Window)
	return float64(spent) < debugAllowance*r.Allocation(j.Account.Budget)
}

// DebugCost is what starting a debug job takes from its leaf's allowance.
func DebugCost(j *cluster.Job, rate model.Milli) model.GPUTime {
	return cluster.Cost(rate, max(j.Contract, debugFloor))
}
