package cluster

import "github.com/tidwall/btree"

// timetable orders jobs by an instant that concerns each.
type timetable struct {
	entries *btree.BTreeG[appointment]
}

type appointment struct {
	at  Time
	id  JobID
	job *Job
}

func newTimetable() timetable {
	less := func(a, b appointment) bool { return a.at < b.at || a.at == b.at && a.id < b.id }
	return timetable{btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}

// put adds or removes an entry. Never has none.
func (t timetable) put(at Time, job *Job, present bool) {
	switch {
	case at == Never:
	case present:
		t.entries.Set(appointment{at, job.ID, job})
	default:
		t.entries.Delete(appointment{at, job.ID, job})
	}
}

func (t timetable) first() (appointment, bool) { return t.entries.Min() }

// next is the earliest instant after the given one, or Never.
func (t timetable) next(after Time) Time {
	next := Never
	t.entries.Ascend(appointment{at: after + 1}, func(a appointment) bool {
		next = a.at
		return false
	})
	return next
}

func (t timetable) due(now Time) []*Job {
	var jobs []*Job
	t.entries.Scan(func(a appointment) bool {
		if a.at <= now {
			jobs = append(jobs, a.job)
		}
		return a.at <= now
	})
	return jobs
}

// PendingOverdue lists the waiting jobs whose max_pending has passed.
func (s *State) PendingOverdue(now Time) []*Job { return s.pending.due(now) }

// TimedOut lists the running jobs whose timeout has passed.
func (s *State) TimedOut(now Time) []*Job { return s.timeouts.due(now) }

// OverCost lists the running jobs that have reached their max_cost.
func (s *State) OverCost(now Time) []*Job { return s.costLimits.due(now) }

// NextDeadline is the first max_pending, timeout, max_cost, after or end of a backoff that comes after now.
func (s *State) NextDeadline(now Time) Time {
	return min(s.pending.next(now), s.timeouts.next(now), s.costLimits.next(now), s.ripening.next(now))
}

// NextContractEnd is Never when no contract is running.
func (s *State) NextContractEnd() Time { return s.contracts.next(0) }

// Advance ends the contracts, backoffs and afters that have run out by now, and reports whether there
// were any. It only refreshes what follows from the log and the time, so readers may call it at any time.
func (s *State) Advance(now Time) bool {
	changed := false
	for first, ok := s.contracts.first(); ok && first.at <= now; first, ok = s.contracts.first() {
		s.setStanding(first.job.Live(), exposed)
		changed = true
	}
	for first, ok := s.ripening.first(); ok && first.at <= now; first, ok = s.ripening.first() {
		s.ripen(first.job, now)
		changed = true
	}
	return changed
}
