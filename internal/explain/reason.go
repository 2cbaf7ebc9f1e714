package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/fairshare"
	"github.com/berth-scheduler/berth/internal/fit"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Reason says why a job is waiting.
func (v *View) Reason(j *cluster.Job) model.Reason {
	if j.Claim != nil {
		return claimReason(j.Claim)
	}
	if j.Hold != nil {
		return v.work(j)
	}
	key := situation{j.LineKey(), j.Terms}
	if _, known := v.reasons[key]; !known {
		v.reasons[key] = v.work(j)
	}
	return v.reasons[key]
}

// Expiry is the reason of a job that is still waiting when its max_pending ends.
func (v *View) Expiry(j *cluster.Job) model.Reason {
	last := v.Reason(j)
	return model.Reason{
		Code:    model.ReasonMaxPendingExceeded,
		Message: fmt.Sprintf("it did not start within %s (%s: %s)", j.Spec.MaxPending, last.Code, last.Message),
	}
}

// work takes its code from the first preference that could ever run, and gives every preference's message.
func (v *View) work(j *cluster.Job) model.Reason {
	code := model.ReasonNeverFits
	var messages []string
	for option := range j.Shape.Options {
		reason := v.optionReason(j, option, v.survey(j, option))
		if reason == nil {
			return model.Reason{Code: model.ReasonScheduling, Message: numbered(j, option, "it fits, and waits for the matcher")}
		}
		if code == model.ReasonNeverFits {
			code = reason.Code
		}
		messages = append(messages, numbered(j, option, reason.Message))
	}
	return model.Reason{Code: code, Message: strings.Join(messages, "; ")}
}

func numbered(j *cluster.Job, option int, message string) string {
	if len(j.Shape.Options) == 1 {
		return message
	}
	return fmt.Sprintf("preference %d: %s", option+1, message)
}

func claimReason(c *cluster.Claim) model.Reason {
	message := "it has claimed devices whose jobs are stopping"
	if c.Earmark != nil {
		message = "devices are set aside for it while the ledger names the jobs to preempt"
	} else if len(c.Victims) > 0 {
		var ids []string
		for _, victim := range slices.SortedFunc(slices.Values(c.Victims), cluster.AttemptID.Compare) {
			ids = append(ids, victim.Job.String())
		}
		message = fmt.Sprintf("it starts once %s %s %s stopped", plural(len(ids), "job", "jobs"), strings.Join(ids, ", "), plural(len(ids), "has", "have"))
	}
	return model.Reason{Code: model.ReasonPreempting, Message: message}
}

func (v *View) survey(j *cluster.Job, option int) *fit.Survey {
	return fit.Take(v.state, &j.Shape.Options[option], v.planner.Gate(j))
}

// optionReason is nil if the option fits now.
func (v *View) optionReason(j *cluster.Job, option int, survey *fit.Survey) *model.Reason {
	o := survey.Option
	if survey.Suitable < o.Count {
		return &model.Reason{Code: model.ReasonNeverFits, Message: "can never fit: " + neverFits(survey)}
	}
	if capped := v.planner.Capping(j, o); capped != nil {
		return v.capReason(j, capped, v.planner.Demand(o).LeastRate)
	}
	if survey.Fitting >= o.Count {
		if rate := v.planner.Demand(o).MostRate; v.planner.OnIdle(j, option) == nil {
			// Only the heavier hardware is free, and the cap cannot pay for that.
			return v.capReason(j, fairshare.Capping(j, rate, v.now), rate)
		}
		return nil
	}
	code, detail := shortage(survey)
	if j.Account != nil && code != model.ReasonRank {
		code, detail = v.underPolicy(j, option, code, detail)
	}
	return &model.Reason{Code: code, Message: "needs " + needs(o) + ": " + detail}
}

func (v *View) capReason(j *cluster.Job, b *cluster.Budget, rate model.Milli) *model.Reason {
	message := fmt.Sprintf("%s has used or pledged %.4g GPU-hours of its cap of %g in the window",
		b.Account.Path, (b.Account.Used(v.now) + b.Account.Pledged(v.now)).Hours(), *b.Spec.MaxGPUHours)
	if j.Contract > 0 {
		message += fmt.Sprintf(", and this contract needs %.4g", cluster.Cost(rate, j.Contract).Hours())
	}
	return &model.Reason{Code: model.ReasonBudget, Message: message}
}

// underPolicy says what keeps a budgeted job from taking the room: contracts, rank, or a missing ledger.
func (v *View) underPolicy(j *cluster.Job, option int, code model.ReasonCode, detail string) (model.ReasonCode, string) {
	o, policy := &j.Shape.Options[option], j.Account.Budget.Policy
	if !*policy.Spec.Preemption {
		return code, detail
	}
	if v.state.LedgerSilent() {
		return code, detail + "; no ledger is answering, so nothing is preempted"
	}
	if v.planner.CanMakeRoom(j, option) {
		return code, detail + "; it would have to displace other jobs"
	}
	yielding, protected, firstEnd := map[string]int{}, 0, cluster.Never
	var room cluster.Room
	for _, m := range v.planner.Demand(o).Matches {
		nodes := 0
		for _, n := range m.Group.Nodes {
			room.Set(&n.Settled)
			for _, task := range n.Tasks {
				switch a := task.Attempt; {
				case a.Stop != nil || a.Job.Account == nil && !a.Job.Unbudgeted():
				case a.Job.Unbudgeted() || a.ContractEnd() <= v.now:
					room.Release(&task.Slot)
				default:
					protected, firstEnd = protected+1, min(firstEnd, a.ContractEnd())
				}
			}
			if n.Open() && room.Meets(m.Need) {
				nodes++
			}
		}
		if yielding[m.Group.Zone] += nodes; yielding[m.Group.Zone] >= o.Count {
			return model.ReasonRank, fmt.Sprintf("%s; at a ratio of %.3g and with this contract, %s does not rank enough better to displace the jobs that are past theirs",
				detail, v.planner.Ranking(policy).Ratio(j.Account.Budget), j.Account.Path)
		}
	}
	if protected > 0 {
		detail += fmt.Sprintf("; contracts protect %d %s", protected, plural(protected, "task", "tasks"))
	}
	if firstEnd != cluster.Never {
		detail += ", and the first ends at " + firstEnd.UTC().Format(time.RFC3339)
	}
	return code, detail
}
