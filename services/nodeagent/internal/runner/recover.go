//go:build linux

package runner

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-scheduler/berth/internal/cluster"
)

// recoverTasks deals with the tasks of a supervisor that died. Their exit codes went to init, so they are lost.
func (s *supervisor) recoverTasks() {
	var remains []*remnant
	for key, r := range s.journal.tasks {
		if r.Ended != 0 {
			continue
		}
		t := &task{record: r, killed: true}
		if s.journal.rebooted {
			s.lose(t, "the task was lost when its node restarted")
			continue
		}
		s.live[key] = t
		remains = append(remains, &remnant{task: t, marker: r.Marker, known: map[processID]bool{r.Main: true}})
	}
	go func() {
		// These processes are not children, so no signal tells of their exits.
		for wait := time.Millisecond; len(remains) > 0; wait = min(2*wait, time.Second) {
			time.Sleep(wait)
			all := allProcesses()
			markers := map[int]string{}
			for _, p := range all {
				markers[p.PID] = readMarker(p.PID)
			}
			remains = slices.DeleteFunc(remains, func(r *remnant) bool {
				if r.kill(all, markers) {
					return false
				}
				s.calls <- func() { s.lose(r.task, "the task was lost when its node's supervisor died") }
				return true
			})
		}
	}()
}

func (s *supervisor) lose(t *task, reason string) {
	s.note(t.Key, reason)
	s.end(t, cluster.Exit{Lost: true})
}

// remnant is what a dead supervisor left of a task.
type remnant struct {
	task   *task
	marker string
	known  map[processID]bool
}

// kill reports whether it found anything alive. A pid alone proves nothing: a process must have the
// recorded start time or the marker, or else be a child of one that does, or in the same session.
func (r *remnant) kill(all []process, markers map[int]string) (found bool) {
	members, sessions := map[int]bool{}, map[int]bool{}
	for grew := true; grew; {
		grew = false
		for _, p := range all {
			ours := r.known[p.processID] || r.marker != "" && markers[p.PID] == r.marker || members[p.parent] || sessions[p.session]
			if !ours || members[p.PID] || p.PID == os.Getpid() {
				continue
			}
			members[p.PID], r.known[p.processID], grew = true, true, true
			// A session led from outside the pid namespace shows as 0.
			sessions[p.session] = p.session != 0
			if now, exists := readProcess(p.PID); exists && now.processID == p.processID && !p.dead {
				found = true
				_ = unix.Kill(p.PID, unix.SIGKILL)
			}
		}
	}
	return found
}
