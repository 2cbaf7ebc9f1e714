//go:build linux

package runner

import (
	"cmp"
	"errors"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-scheduler/berth/internal/cluster"
)

// A process shows no environment in the middle of an exec. So an orphan of unknown
// origin is looked at again for a while, and until then no task counts as gone.
const (
	orphanPatience = 100 * time.Millisecond
	orphanRecheck  = 5 * time.Millisecond
)

// orphan is a process that the supervisor inherited. Its pid stays its own until the supervisor reaps it.
type orphan struct {
	processID
	found time.Time
	// owner is nil if nothing shows whose it is.
	owner *task
}

// stop tells a task's tree to go. A later call can only cut the grace to nothing.
func (s *supervisor) stop(t *task, reason string, grace time.Duration) {
	switch {
	case t.Marker == "":
		s.note(t.Key, reason)
		s.end(t, cluster.Exit{Unstarted: true})
	case t.killed, !t.killAt.IsZero() && grace > 0:
	default:
		s.note(t.Key, reason)
		s.ending[t] = true
		var f family
		roots, _ := s.orphansByTask(&f)
		s.terminate(t, &f, roots[t], grace)
	}
}

// terminate sends SIGTERM to the tree, and starts the grace.
func (s *supervisor) terminate(t *task, f *family, orphans []int, grace time.Duration) {
	if !t.exited {
		orphans = append(orphans, t.Main.PID)
	}
	t.killAt = time.Now().Add(grace)
	if grace <= 0 {
		t.killed = true
		t.signal(f.trees(orphans...), unix.SIGKILL, true)
		return
	}
	t.signal(f.trees(orphans...), unix.SIGTERM, true)
	t.killTimer = s.after(grace, func() {
		if t.Ended == 0 {
			s.stop(t, "", 0)
		}
	})
}

// signal sends one signal to each member. Through the task's process group it also reaches what is being forked meanwhile.
func (t *task) signal(members []process, signal unix.Signal, viaGroup bool) {
	if t.signalled == nil {
		t.signalled = map[processID]bool{}
	}
	targets := map[int]bool{}
	for _, p := range members {
		switch {
		case viaGroup && p.group == t.Main.PID:
			targets[-p.group] = true
		case signal == unix.SIGKILL || !t.signalled[p.processID]:
			targets[p.PID] = true
		}
		t.signalled[p.processID] = true
	}
	for target := range targets {
		// It may have exited by now. One that is suspended must run again to act on SIGTERM.
		if unix.Kill(target, signal) == nil && signal == unix.SIGTERM {
			_ = unix.Kill(target, unix.SIGCONT)
		}
	}
}

// sweep reaps, and ends the tasks of which nothing is left.
//
// Whatever outlives a main process is an orphan of the supervisor or below one.
// So a tree is gone once it has no orphans, and the last exit always brings a SIGCHLD.
func (s *supervisor) sweep() {
	s.reap()
	if len(s.ending) == 0 {
		return
	}
	var f family
	roots, unsure := s.orphansByTask(&f)
	for t := range s.ending {
		switch orphans := roots[t]; {
		case len(orphans) == 0:
			if t.exited && !t.mounting && !unsure {
				s.end(t, cmp.Or(t.failure, t.Exit))
			}
		case t.killed:
			t.signal(f.trees(orphans...), unix.SIGKILL, true)
		case t.killAt.IsZero():
			s.terminate(t, &f, orphans, t.grace)
		case t.exited:
			// What a process starts in order to clean up is left alone while that process lives.
			for _, pid := range orphans {
				if !t.signalled[s.orphans[pid].processID] {
					t.signal(f.trees(pid), unix.SIGTERM, false)
				}
			}
		}
	}
}

func (s *supervisor) reap() {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || pid == 0 {
			return
		}
		delete(s.orphans, pid)
		if t := s.sessions[pid]; t != nil && !t.exited {
			t.exited, t.Exit = true, exitOf(status)
			t.Exit.Stopped = !t.killAt.IsZero()
			s.ending[t] = true
		}
	}
}

func exitOf(status unix.WaitStatus) cluster.Exit {
	if !status.Signaled() {
		return cluster.Exit{Code: status.ExitStatus()}
	}
	number := int(status.Signal())
	return cluster.Exit{Code: 128 + number, Signal: cmp.Or(unix.SignalName(status.Signal()), "SIG"+strconv.Itoa(number))}
}

// orphansByTask is unsure while it has an orphan that may yet turn out to be any task's. A sweep then follows.
func (s *supervisor) orphansByTask(f *family) (roots map[*task][]int, unsure bool) {
	roots = map[*task][]int{}
	for _, pid := range f.inherited() {
		if t := s.sessions[pid]; t != nil && !t.exited {
			continue
		}
		o := s.orphans[pid]
		if o == nil {
			o = &orphan{found: time.Now()}
			s.orphans[pid] = o
		}
		settled := time.Since(o.found) > orphanPatience
		if o.owner == nil && !settled {
			o.processID, o.owner = s.identify(pid)
		}
		if o.owner == nil && settled {
			o.owner = s.lastSuspect(o)
		}
		if o.owner != nil {
			roots[o.owner] = append(roots[o.owner], pid)
		} else if !settled {
			unsure = true
		}
	}
	if unsure && !s.sweepDue {
		s.sweepDue = true
		s.after(orphanRecheck, func() {
			s.sweepDue = false
			s.sweep()
		})
	}
	return roots, unsure
}

// identify finds an orphan's task by its session, an earlier sight of it, its marker or where its output goes.
func (s *supervisor) identify(pid int) (processID, *task) {
	p, _ := readProcess(pid)
	if t := s.sessions[p.session]; t != nil {
		return p.processID, t
	}
	marker := readMarker(pid)
	for _, t := range s.sessions {
		if t.signalled[p.processID] || t.Marker == marker {
			return p.processID, t
		}
	}
	pipes := outputPipes(pid)
	for _, t := range s.sessions {
		if pipes[t.Pipe] != "" {
			return p.processID, t
		}
	}
	return p.processID, nil
}

// lastSuspect gives an orphan that left no trace to the last to go of the tasks that are old enough to have started it.
func (s *supervisor) lastSuspect(o *orphan) *task {
	var last *task
	for _, t := range s.sessions {
		switch {
		case t.Main.Ticks > o.Ticks:
		case !s.ending[t]:
			return nil
		case last == nil || t.killAt.After(last.killAt):
			last = t
		}
	}
	return last
}
