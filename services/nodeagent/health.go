//go:build linux

package nodeagent

import (
	"maps"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/berth-scheduler/berth/internal/health"
)

func (a *agent) health(nc *nats.Conn) health.Condition {
	if !nc.IsConnected() {
		return health.Unready("the broker is away")
	}
	for _, name := range slices.Sorted(maps.Keys(a.nodes)) {
		n := a.nodes[name]
		n.mu.Lock()
		standing := n.standing
		n.mu.Unlock()
		switch standing {
		case registered:
		case taken:
			return health.Unready("another agent has the name %s", name)
		default:
			return health.Unready("no matcher has let %s join yet", name)
		}
	}
	return health.Ready("joined")
}
