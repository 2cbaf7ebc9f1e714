//go:build linux

package nodeagent

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/model"
)

// changeCondition edits what the node tells the cluster of itself. The report goes ahead of any task's that is queued later.
func (n *node) changeCondition(change func(*model.Condition)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	changed := n.condition
	changed.Faults = slices.Clone(changed.Faults)
	if change(&changed); !changed.Same(&n.condition) {
		n.condition = changed
		n.reportCondition()
	}
}

func (n *node) reportCondition() {
	n.conditionDue = true
	wake(n.reportNow)
}
