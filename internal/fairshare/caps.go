package fairshare

import (
	"math"
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// A job that has been stopped before starts again only with room for this much
// running, or a tenth of the cap. Otherwise it would restart for every second that leaves the window.
const resumeHeadroom = model.Duration(10 * time.Minute)

// Headroom is what is left under a budget's own hard cap, contracts counted.
// It is false for a budget without one.
func Headroom(b *cluster.Budget, now cluster.Time) (model.GPUTime, bool) {
	if b.Spec.MaxGPUHours == nil {
		return 0, false
	}
	return capOf(b) - b.Account.Used(now) - b.Account.Pledged(now), true
}

func capOf(b *cluster.Budget) model.GPUTime {
	return model.GPUTime(math.Round(*b.Spec.MaxGPUHours * float64(model.GPUHour)))
}

// Outsized returns a budget whose whole cap is less than the job's contract at this rate, or nil.
func Outsized(j *cluster.Job, rate model.Milli) *cluster.Budget {
	if j.Account == nil {
		return nil
	}
	for _, b := range j.Account.Budget.Path {
		if b.Spec.MaxGPUHours != nil && cluster.Cost(rate, j.Contract) > capOf(b) {
			return b
		}
	}
	return nil
}

// Capping returns the budget whose hard cap keeps the job from starting at this rate, or nil.
func Capping(j *cluster.Job, rate model.Milli, now cluster.Time) *cluster.Budget {
	if j.Account == nil || rate == 0 {
		return nil
	}
	for _, b := range j.Account.Budget.Path {
		left, capped := Headroom(b, now)
		if !capped {
			continue
		}
		if j.Claim != nil {
			left += cluster.Cost(j.Claim.Rate, j.Contract)
		}
		wanted := max(cluster.Cost(rate, j.Contract), 1)
		if j.Resumed {
			wanted = max(wanted, min(cluster.Cost(rate, resumeHeadroom), capOf(b)/10))
		}
		if left < wanted {
			return b
		}
	}
	return nil
}
