// Package verdict judges a run of a cluster as an outsider could: from the public audit
// stream, the receipts that submitters got, and what the tasks wrote down themselves.
//
// It takes every task to hold whole GPUs of weight 1, and every job and service to name a budget or be unbudgeted.
package verdict

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cloudevents/sdk-go/v2/event"
)

// Evidence is all that is known of a run in which every job has had time to succeed, and every service is gone.
type Evidence struct {
	// Receipts maps the name of each acknowledged job, which is unique, to its id.
	Receipts map[string]string
	Audit    []*event.Event
	// Records is the file that Script writes.
	Records string
}

// Rule is a promise that a run can break.
type Rule string

// The rules.
const (
	WholeAudit  Rule = "the audit stream is in order, with nothing twice"
	NoJobLost   Rule = "an acknowledged job is accepted once, and succeeds"
	OneAttempt  Rule = "a job has one live attempt"
	NoGPUTwice  Rule = "no GPU is held twice"
	OnlyOrdered Rule = "a task runs once, and only as the audit stream says"
	ExactDebits Rule = "GPU time debited equals GPU time held"
)

// Breach is one case of a broken rule.
type Breach struct {
	Rule   Rule
	Detail string
}

func (b Breach) String() string { return fmt.Sprintf("%s: %s", b.Rule, b.Detail) }

type judge struct {
	breaches []Breach
	history
}

func (j *judge) breach(rule Rule, format string, args ...any) {
	j.breaches = append(j.breaches, Breach{rule, fmt.Sprintf(format, args...)})
}

// Judge returns every breach.
func Judge(evidence Evidence) []Breach {
	j := &judge{history: newHistory()}
	for _, e := range evidence.Audit {
		j.follow(e)
	}
	j.checkRecords(evidence.Records)
	j.checkJobs(evidence.Receipts)
	j.checkDebits()
	return j.breaches
}

func (j *judge) checkJobs(receipts map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(receipts)) {
		id := receipts[name]
		if ids := j.submitted[name]; !slices.Equal(ids, []string{id}) {
			j.breach(NoJobLost, "%s was acknowledged as job %s, and accepted as %v", name, id, ids)
		} else if j.successes[id] != 1 {
			j.breach(NoJobLost, "job %s succeeded %d times", id, j.successes[id])
		}
	}
}

func (j *judge) checkDebits() {
	for _, a := range j.inOrder {
		var due []int64
		if a.ended.IsZero() {
			j.breach(ExactDebits, "%s never ended", a)
			continue
		}
		if held := a.ended.Sub(a.placed).Milliseconds(); a.budget != "" {
			due = []int64{int64(a.gpus()) * 1000 * held}
		}
		if !slices.Equal(a.debits, due) {
			j.breach(ExactDebits, "%s was debited %v, and owes %v", a, a.debits, due)
		}
	}
}
