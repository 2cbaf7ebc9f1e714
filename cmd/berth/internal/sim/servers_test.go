package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/explain"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/placer"
)

const (
	loadTime  = model.Duration(5 * time.Second)
	drainTime = model.Duration(time.Second)
	forEver   = model.Duration(1000 * 24 * time.Hour)
)

// servers stands in for the placer's shell, the gateways and the copies themselves, around the real core.
// A copy is ready after loadTime, unless its command is "hang" or "crash".
type servers struct {
	// down leaves the copies to themselves.
	down bool
	// sick are the copies that fail their readiness probe.
	sick map[cluster.JobID]bool
	wake cluster.Time
}

// act does what is due now, and reports whether it proposed anything.
func (s *servers) act(w *world) bool {
	var proposals []cluster.Proposal
	s.wake = cluster.Never
	due := func(at cluster.Time) bool {
		if at > w.now {
			s.wake = min(s.wake, at)
		}
		return at <= w.now
	}
	for _, j := range w.state.Jobs.Values() {
		a := j.Live()
		if j.Copy == nil || a == nil || a.Stop != nil || j.Copy.StartAfter != 0 {
			continue
		}
		switch task, healthy := a.Tasks[0], j.Spec.Command[0] != "hang" && !s.sick[j.ID]; {
		case task.Started == 0:
			proposals = append(proposals, &cluster.ReportStart{Node: task.Node, Task: task.ID, At: w.now})
		case j.Spec.Command[0] == "crash":
			proposals = append(proposals, &cluster.ReportEnd{Node: task.Node, Task: task.ID, At: w.now, Exit: cluster.Exit{Code: 1}})
		case j.Copy.Drain != nil:
			if !s.down && due(j.Copy.Drain.Until.Add(drainTime-*j.Copy.Service.Spec.Drain)) {
				proposals = append(proposals, &cluster.ReportDrained{Jobs: []cluster.JobID{j.ID}})
			}
		case healthy != j.Copy.Ready() && due(task.Started.Add(loadTime)):
			proposals = append(proposals, &cluster.ReportReadiness{Node: task.Node, Task: task.ID, Ready: healthy, Detail: "the status is 500"})
		}
	}
	if len(proposals) == 0 && !s.down {
		var wake cluster.Time
		proposals, wake = placer.Core{}.Decide(w.state, w.now)
		s.wake = min(s.wake, wake)
	}
	if len(proposals) > 0 {
		w.propose(proposals...)
	}
	return len(proposals) > 0
}

// serve carries out a story's commands about services, and is false for any other.
func (s *story) serve(command, rest string) bool {
	words := strings.Fields(rest)
	number := func(at int) (n int) {
		if at < len(words) {
			_, _ = fmt.Sscan(words[at], &n)
		}
		return n
	}
	switch command {
	case "service": // service name: chat, copies: 6
		if !strings.Contains(rest, "command:") {
			rest += ", command: [serve]"
		}
		s.apply("{kind: Service, grace: 0s, " + rest + "}")
	case "scale":
		s.propose(&cluster.ScaleService{Request: s.request("user"), Service: words[0], Copies: number(1)})
	case "rollback":
		s.propose(&cluster.RollBackService{Request: s.request("user"), Service: words[0], To: number(1)})
	case "placer": // placer down, placer up
		s.servers.down = rest == "down"
	case "sick", "well":
		s.servers.sick[s.idOf(rest)] = command == "sick"
	case "copies":
		status := explain.At(s.state, s.now).Service(s.state.Service(rest))
		var copies []string
		for _, c := range status.Copies {
			copies = append(copies, fmt.Sprintf("%s(r%d %s %s)", c.ID, c.Revision, c.Node, c.State))
		}
		s.say("revision %d, %s: %s", status.Revision, zonesText(status.Zones), strings.Join(copies, " "))
		if status.Reason != nil {
			s.say("%s: %s", status.Reason.Code, status.Reason.Message)
		}
	default:
		return false
	}
	return true
}

func zonesText(zones map[string]int) string {
	var parts []string
	for _, zone := range slices.Sorted(maps.Keys(zones)) {
		parts = append(parts, fmt.Sprintf("%s=%d", zone, zones[zone]))
	}
	return "[" + strings.Join(parts, " ") + "]"
}

func (s *story) describeServing(event cluster.Event) (cluster.JobID, string) {
	at := s.now.Sub(epoch)
	switch e := event.(type) {
	case *cluster.CopyCreated:
		s.ids[s.nameOf(e.Job)] = e.Job
	case *cluster.CopyProbed:
		if e.Ready {
			return e.Job, "is ready"
		}
		return e.Job, "is not ready"
	case *cluster.CopyDraining:
		return e.Job, "drains: " + e.Why
	case *cluster.CopyDelayed:
		return e.Job, fmt.Sprintf("restarts at %s", e.Until.Sub(epoch))
	case *cluster.ServiceRolledBack:
		return 0, fmt.Sprintf("%s %s goes back from revision %d to %d: %s", at, e.Service, e.From, e.To, e.Why)
	case *cluster.ServiceAssessed:
		return 0, fmt.Sprintf("%s %s would survive the loss of a zone: %t", at, e.Service, e.Survives)
	}
	return 0, ""
}
