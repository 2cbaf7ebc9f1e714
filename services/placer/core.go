// Package placer keeps services' copies spread over zones, and serves the gateway through which they are reached.
package placer

import (
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/plan"
	"github.com/berth-scheduler/berth/internal/spread"
)

// Core is the placer's decisions, as a deterministic function of state and time. The zero value is ready.
type Core struct{}

// Decide returns the next step for each service that needs one, and when time alone may call for another.
func (Core) Decide(s *cluster.State, now cluster.Time) (proposals []cluster.Proposal, wake cluster.Time) {
	now, wake = max(now, s.Now), cluster.Never
	if len(s.Services) == 0 {
		return nil, wake
	}
	planner := plan.New(s, now)
	for _, service := range s.Services {
		step := spread.Next(s, planner, service, now)
		if wake = min(wake, step.Wake); step.Change != nil {
			proposals = append(proposals, step.Change)
		}
	}
	return proposals, wake
}
