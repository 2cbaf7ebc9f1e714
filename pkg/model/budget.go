package model

// GPUTime is an exact amount of weighted GPU time, in thousandths of a GPU
// times milliseconds: one GPU held for one second is 1,000,000.
type GPUTime int64

// GPUHour is one GPU held for one hour.
const GPUHour GPUTime = 1000 * 3_600_000

// Hours returns the amount in GPU-hours.
func (t GPUTime) Hours() float64 { return float64(t) / float64(GPUHour) }

// BudgetStatus is how one budget stands in its policy's window.
type BudgetStatus struct {
	Policy string `json:"policy"`
	// Name is the path from the top of the tree, as in language/olmo.
	Name string `json:"name"`
	Leaf bool   `json:"leaf"`
	// Meter is the policy's. With MeterCPUs, allocation, use and debits are in CPUs and CPU-hours.
	Meter Meter `json:"meter"`
	// Share is as written; Fraction is the part of the whole policy that it comes to.
	Share    float64 `json:"share"`
	Fraction float64 `json:"fraction"`
	// AllocationGPUs is Fraction of the cluster's weighted GPUs, averaged over the window.
	AllocationGPUs     float64 `json:"allocation_gpus"`
	AllocationGPUHours float64 `json:"allocation_gpu_hours"`
	// UsedGPUHours is the time held in the window, by running attempts too.
	UsedGPUHours float64 `json:"used_gpu_hours"`
	// PledgedGPUHours is the contract time still to run.
	PledgedGPUHours float64 `json:"pledged_gpu_hours"`
	// BalanceGPUHours is allocation less used. It is negative for a budget that has borrowed.
	BalanceGPUHours float64  `json:"balance_gpu_hours"`
	MaxGPUHours     *float64 `json:"max_gpu_hours,omitempty"`
	// Ratio is used plus pledged, over allocation. The queue is sorted by it.
	Ratio float64 `json:"ratio"`
	// Rank orders the leaves from 1, the first served. It is 0 for other budgets.
	Rank int `json:"rank"`
	// Debited is all that the ledger has ever debited, for attempts that have ended.
	Debited     GPUTime `json:"debited_milligpu_ms"`
	RunningGPUs Milli   `json:"running_gpus"`
	WaitingJobs int     `json:"waiting_jobs"`
}
