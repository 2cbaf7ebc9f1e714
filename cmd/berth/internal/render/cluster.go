package render

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/pkg/model"
)

// Nodes lists nodes with what is free on each, as free/total.
func Nodes(nodes []model.Node, now time.Time, wide bool) *Table {
	header := []string{"NAME", "STATE", "INSTANCE-TYPE", "ZONE", "GPU-MODEL", "FREE-GPUS", "FREE-CPUS", "FREE-MEMORY", "JOBS"}
	if wide {
		header = append(header, "POOL", "GPU-MEMORY", "HELD-FOR", "DRAIN-DEADLINE")
	}
	table := NewTable(header...)
	for _, node := range nodes {
		jobs, gpuMemory, deadline := firstFew(node.Jobs, 4, ","), "", ""
		if wide {
			jobs = strings.Join(node.Jobs, ",")
		}
		if node.GPUMemory > 0 {
			gpuMemory = node.GPUMemory.String()
		}
		if node.DrainDeadline != nil {
			deadline = Clock(*node.DrainDeadline, now)
		}
		table.Add(node.Name, string(node.State), node.InstanceType, node.Zone, node.GPUModel,
			fmt.Sprintf("%s/%d", node.FreeGPUs, node.GPUs), fmt.Sprintf("%s/%s", node.FreeCPUs, node.CPUs),
			fmt.Sprintf("%s/%sGiB", gibibytes(node.FreeMemory), gibibytes(node.Memory)), jobs,
			node.Pool, gpuMemory, node.HeldFor, deadline)
	}
	return table
}

func gibibytes(size model.Size) string {
	return strings.TrimSuffix(strconv.FormatFloat(float64(size)/float64(model.GiB), 'f', 1, 64), ".0")
}

// Budgets draws each policy's tree, with a budget's children indented below it.
func Budgets(budgets []model.BudgetStatus, wide bool) *Table {
	header := []string{"POLICY", "BUDGET", "SHARE", "ALLOCATION", "USED", "BALANCE", "RATIO", "RANK", "RUNNING-GPUS", "WAITING-JOBS"}
	if wide {
		header = append(header, "PLEDGED", "CAP", "ALLOCATION-GPUS")
	}
	type branch struct{ policy, path string }
	var tops []model.BudgetStatus
	present, children := map[branch]bool{}, map[branch][]model.BudgetStatus{}
	for _, b := range budgets {
		present[branch{b.Policy, b.Name}] = true
	}
	for _, b := range budgets {
		if cut := strings.LastIndex(b.Name, "/"); cut >= 0 && present[branch{b.Policy, b.Name[:cut]}] {
			parent := branch{b.Policy, b.Name[:cut]}
			children[parent] = append(children[parent], b)
		} else {
			tops = append(tops, b)
		}
	}
	table := NewTable(header...)
	var draw func(siblings []model.BudgetStatus, indent string)
	draw = func(siblings []model.BudgetStatus, indent string) {
		for _, b := range siblings {
			table.Add(budgetRow(b, indent)...)
			draw(children[branch{b.Policy, b.Name}], indent+"  ")
		}
	}
	draw(tops, "")
	return table
}

func budgetRow(b model.BudgetStatus, indent string) []string {
	var rank, limit string
	if b.Rank > 0 {
		rank = strconv.Itoa(b.Rank)
	}
	if b.MaxGPUHours != nil {
		limit = gpuHours(*b.MaxGPUHours)
	}
	return []string{
		b.Policy, indent + b.Name, fmt.Sprintf("%.1f%%", 100*b.Fraction),
		gpuHours(b.AllocationGPUHours), gpuHours(b.UsedGPUHours), gpuHours(b.BalanceGPUHours), ratioText(b.Ratio), rank,
		b.RunningGPUs.String(), strconv.Itoa(b.WaitingJobs), gpuHours(b.PledgedGPUHours), limit, fmt.Sprintf("%.1f", b.AllocationGPUs),
	}
}

func gpuHours(hours float64) string { return fmt.Sprintf("%.2fh", hours) }

// Resources lists resources with their main settings.
func Resources(objects []model.Object) *Table {
	table := NewTable("KIND", "NAME", "DETAILS")
	for _, object := range objects {
		kind, name := object.Identity()
		table.Add(kind, name, details(object.Resource))
	}
	return table
}

func details(resource model.Resource) string {
	switch r := resource.(type) {
	case *model.Queue:
		if r.Policy == "" {
			return "first in, first out"
		}
		return "policy " + r.Policy
	case *model.Policy:
		r = r.WithDefaults()
		return fmt.Sprintf("%s at the top, window %s, max_min_runtime %s, preemption %t", Count(len(r.Budgets), "budget"), r.Window, r.MaxMinRuntime, *r.Preemption)
	case *model.InstanceType:
		return "weight " + cmp.Or(r.Weight, new(model.One)).String()
	case *model.Settings:
		r = r.WithDefaults()
		return fmt.Sprintf("max_preferences %d, hold_after %s, key_retention %s, node_lease %s", *r.MaxPreferences, r.HoldAfter, r.KeyRetention, r.NodeLease)
	}
	return ""
}
