package verdict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/model"
)

// RecordsFile is where Script writes, in the task's working directory.
const RecordsFile = "records"

// Script wraps a task's work in its records. The task locks a file for each of its GPUs, which the
// kernel unlocks only when its last process has gone, so it knows at first hand whether they were free.
func Script(work string) string {
	return `note() { echo "$1 $BERTH_JOB_ID $BERTH_ATTEMPT $BERTH_NODE $CUDA_VISIBLE_DEVICES" >> ` + RecordsFile + `; }
note start
fd=3; IFS=,
for gpu in $CUDA_VISIBLE_DEVICES; do eval "exec $fd>>\"gpu.$BERTH_NODE.$gpu\""; flock -n -E 99 $fd; [ $? = 99 ] && note clash; fd=$((fd+1)); done
unset IFS
` + work + `
note end`
}

type run struct {
	attemptID
	node string
}

func (j *judge) checkRecords(records string) {
	starts, ends := map[run]int{}, map[run]int{}
	for line := range strings.Lines(records) {
		var r run
		var what, gpus string
		if _, err := fmt.Sscan(line, &what, &r.job, &r.number, &r.node, &gpus); err != nil {
			j.breach(OnlyOrdered, "the record %q cannot be read", line)
			continue
		}
		switch what {
		case "clash":
			j.breach(NoGPUTwice, "%s found one of the GPUs %s of %s in use", r.attemptID, gpus, r.node)
		case "end":
			ends[r]++
		case "start":
			if starts[r]++; starts[r] > 1 {
				j.breach(OnlyOrdered, "%s started again on %s", r.attemptID, r.node)
			} else if !j.ordered(r, gpus) {
				j.breach(OnlyOrdered, "%s ran on GPUs %s of %s, which it was never given", r.attemptID, gpus, r.node)
			}
		}
	}
	for _, a := range j.inOrder {
		for _, task := range a.tasks {
			if a.succeeded && ends[run{a.attemptID, task.Node}] == 0 {
				j.breach(OnlyOrdered, "%s succeeded, and its task on %s never got to its end", a, task.Node)
			}
		}
	}
}

func (j *judge) ordered(r run, gpus string) bool {
	a := j.attempts[r.attemptID]
	return a != nil && slices.ContainsFunc(a.tasks, func(task model.Task) bool {
		return task.Node == r.node && strings.ReplaceAll(strings.Trim(fmt.Sprint(task.GPUs), "[]"), " ", ",") == gpus
	})
}
