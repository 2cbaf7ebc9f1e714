package matcher

import (
	"cmp"
	"slices"
	"sort"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/fairshare"
)

// group is the lines that are ranked against one another: of the queues with one
// priority, those of one policy, those without a policy, or the unbudgeted ones.
type group struct {
	groupKey
	lines []*cluster.Line
	// oldest is the oldest job that is first in one of the lines.
	oldest cluster.JobID
}

type groupKey struct {
	priority int
	policy   *cluster.Policy
}

// class is the kind of work that a line has. Every line of one class is served before any of the next.
type class int

const (
	copyClass class = iota
	jobClass
	unbudgetedClass
)

func classOf(line *cluster.Line) class {
	switch {
	case line.Copies:
		return copyClass
	case line.Unbudgeted:
		return unbudgetedClass
	}
	return jobClass
}

// groups returns those of a class: highest priority first, then longest waiting.
func (p *pass) groups(of class) (groups []group) {
	for _, line := range p.state.Lines {
		if classOf(line) != of {
			continue
		}
		key := groupKey{priority: p.state.Queues[line.Queue].Priority}
		if line.Account != nil {
			key.policy = line.Account.Budget.Policy
		}
		first := line.Cohorts[0].First.ID
		at := slices.IndexFunc(groups, func(g group) bool { return g.groupKey == key })
		if at < 0 {
			at, groups = len(groups), append(groups, group{groupKey: key, oldest: first})
		}
		groups[at].lines, groups[at].oldest = append(groups[at].lines, line), min(groups[at].oldest, first)
	}
	slices.SortFunc(groups, func(a, b group) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.oldest, b.oldest))
	})
	return groups
}

// rememberedBlocked bounds the work of comparing a job with those before it.
const rememberedBlocked = 16

// cursor walks one line.
type cursor struct {
	line *cluster.Line
	// job is the next to try, and passed the last that had to wait.
	job, passed *cluster.Job
	// blocked lists the last few jobs of the line that could not start.
	blocked []*cluster.Job
}

// serve tries the first job of each cohort, best rank first, and ranks again
// after each that leaves. A job that has to wait is passed, with its whole cohort.
func (p *pass) serve(g group, debugOnly bool) {
	cursors := make([]*cursor, 0, len(g.lines))
	for _, line := range g.lines {
		cursors = append(cursors, &cursor{line: line})
	}
	var ranking *fairshare.Ranking
	if g.policy != nil {
		ranking = p.planner.Ranking(g.policy)
	}
	compare := func(a, b *cursor) int {
		if a.line.Account != b.line.Account {
			return ranking.Compare(a.line.Account.Budget, b.line.Account.Budget)
		}
		return cluster.CompareInLine(a.job, b.job)
	}
	for changed := true; p.broken == nil; {
		if changed {
			cursors = slices.DeleteFunc(cursors, func(c *cursor) bool { return !p.seek(c, debugOnly) })
			slices.SortFunc(cursors, compare)
		}
		if len(cursors) == 0 {
			return
		}
		c := cursors[0]
		if changed = p.try(c.job); changed {
			continue
		}
		p.holdIfDue(c.job, c.line)
		c.passed, c.blocked = c.job, append(c.blocked[max(len(c.blocked)-rememberedBlocked, 0):], c.job)
		if !p.seek(c, debugOnly) {
			cursors = cursors[1:]
		}
		for i := 1; i < len(cursors) && compare(cursors[i-1], cursors[i]) > 0; i++ {
			cursors[i-1], cursors[i] = cursors[i], cursors[i-1]
		}
	}
}

// seek moves a cursor to the next job that is worth trying, and reports whether there is one.
func (p *pass) seek(c *cursor, debugOnly bool) bool {
	// A line that an array's child has emptied is made anew for the next child.
	if c.line = cmp.Or(p.state.Line(c.line.LineKey), c.line); c.line.Waiting == 0 {
		return false
	}
	cohorts := c.line.Cohorts
	at := 0
	if c.passed != nil {
		// Cohorts move when jobs leave, so the place is found again from the last job passed.
		at = sort.Search(len(cohorts), func(i int) bool { return cluster.CompareInLine(cohorts[i].First, c.passed) > 0 })
	}
	for _, cohort := range cohorts[at:] {
		j := cohort.First
		if j.ID >= p.from && !jumpsLine(j) && (!debugOnly || p.planner.Debug(j)) &&
			(j.Hold != nil || !slices.ContainsFunc(c.blocked, func(b *cluster.Job) bool { return asksNoLess(j, b) })) {
			c.job = j
			return true
		}
		c.passed = j
	}
	return false
}

// asksNoLess reports whether j, which comes later in the same line, must wait if blocked has to.
// A longer contract only ranks worse and backfills less.
func asksNoLess(j, blocked *cluster.Job) bool {
	return j.Shape == blocked.Shape && j.Contract >= blocked.Contract && j.Grace == blocked.Grace && j.Timeout == blocked.Timeout &&
		j.Waited <= blocked.Waited && j.Deadline == blocked.Deadline && j.Allowance == blocked.Allowance && j.Progress == blocked.Progress &&
		(fairshare.ShortAndNew(&blocked.Terms) || !fairshare.ShortAndNew(&j.Terms))
}
