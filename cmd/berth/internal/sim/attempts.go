package sim

import (
	"cmp"
	"encoding/csv"
	"io"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/manifest"
	"github.com/berth-scheduler/berth/pkg/model"
)

// WriteAttempts writes a CSV with a row for each attempt and node.
func (r *Result) WriteAttempts(w io.Writer) error {
	out := csv.NewWriter(w)
	// The writer keeps its first error for the end.
	_ = out.Write([]string{"job", "attempt", "node", "gpus", "start_s", "end_s", "outcome"})
	for _, j := range r.jobs {
		for _, a := range j.Attempts {
			outcome := string(a.Outcome())
			if a.Outcome() == model.OutcomeSucceeded {
				outcome = "finished"
			}
			for _, task := range a.Tasks {
				devices := make([]string, len(task.GPUs))
				for i, card := range task.GPUs {
					devices[i] = strconv.Itoa(card)
				}
				_ = out.Write([]string{
					manifest.GuardCell(j.Spec.Name), strconv.Itoa(a.ID.Number), task.Node, strings.Join(devices, "|"),
					seconds(a.Placed), seconds(r.endOf(a)), outcome,
				})
			}
		}
	}
	out.Flush()
	return out.Error()
}

// endOf cuts an attempt that is still live off at the end of the run.
func (r *Result) endOf(a *cluster.Attempt) cluster.Time { return cmp.Or(a.Ended, r.end) }

func seconds(t cluster.Time) string { return model.Milli(t - epoch).String() }
