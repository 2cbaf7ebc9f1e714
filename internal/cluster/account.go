package cluster

import (
	"github.com/berth-scheduler/berth/pkg/model"
)

// Account is the use made of one budget path, those below it included. It
// outlives changes of policy, and counts time whether or not the ledger has debited it yet.
type Account struct {
	Policy, Path string
	Parent       *Account
	// Budget is nil once the policy no longer has this path.
	Budget *Budget
	Meter  model.Meter

	Held Meter
	// DebugContracts counts the contracts of jobs that started as debug jobs.
	DebugContracts Meter
	Debited        model.GPUTime
	LiveJobs       int
	// CopyRate is what the live attempts of copies are charged. Only a leaf has it.
	CopyRate    model.Milli
	RunningGPUs model.Milli
	// ExposedAttempts are past their contract and not stopping. They have ExposedGPUs, charged at ExposedRate.
	ExposedAttempts          int
	ExposedGPUs, ExposedRate model.Milli

	window model.Duration
	// promised is the contracts of claims, and of attempts that have not started.
	promised model.GPUTime
	// Summed over running contracts, these give the time left in all of them at
	// any instant. contractEnds may wrap around; the difference is still exact.
	contractRate model.Milli
	contractEnds model.GPUTime
}

type accountKey struct{ policy, path string }

// Used is the GPU time held in the window.
func (a *Account) Used(now Time) model.GPUTime { return a.Held.InWindow(now, a.window) }

// Pledged is the contract time still to run. The state must have been advanced to now.
func (a *Account) Pledged(now Time) model.GPUTime {
	return a.promised + a.contractEnds - model.GPUTime(a.contractRate)*model.GPUTime(now)
}

// update changes the account and all above it. It does nothing for a job without one.
func (a *Account) update(change func(*Account)) {
	for ; a != nil; a = a.Parent {
		change(a)
	}
}

// standing is how a live attempt counts in its account.
type standing uint8

const (
	uncounted standing = iota // stopping or ended
	promised                  // its tasks have not all started
	underContract
	exposed
)

// setStanding moves an attempt between the sums that rank and preemption read.
func (s *State) setStanding(a *Attempt, next standing) {
	s.count(a, -1)
	a.standing = next
	s.count(a, 1)
}

func (s *State) count(a *Attempt, sign model.Milli) {
	job, rate := a.Job, sign*a.Rate
	switch {
	case a.standing == uncounted || job.Copy != nil:
	case job.Unbudgeted():
		s.UnbudgetedAttempts += int(sign)
		s.UnbudgetedGPUs += sign * a.GPUs
		for _, task := range a.Tasks {
			task.Host.UnbudgetedShares += Share(sign) * task.Need().Shares()
		}
	case job.Account == nil:
	case a.standing == promised:
		job.Account.update(func(account *Account) { account.promised += Cost(rate, job.Contract) })
	case a.standing == underContract:
		s.contracts.put(a.ContractEnd(), job, sign > 0)
		job.Account.update(func(account *Account) {
			account.contractRate += rate
			account.contractEnds += model.GPUTime(rate) * model.GPUTime(a.ContractEnd())
		})
	case a.standing == exposed:
		for _, task := range a.Tasks {
			task.Host.ExposedShares += Share(sign) * task.Need().Shares()
		}
		job.Account.update(func(account *Account) {
			account.ExposedAttempts += int(sign)
			account.ExposedGPUs += sign * a.GPUs
			account.ExposedRate += rate
		})
	}
}
