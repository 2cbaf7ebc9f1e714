package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/fit"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Verify checks a proposed preemption against the present state, which may be
// newer than the one that it was planned on. The error says what no longer holds.
func (p *Planner) Verify(j *cluster.Job, placement *cluster.Placement, victims []cluster.AttemptID) (*Plan, error) {
	if err := p.state.CheckPlacement(j, placement); err != nil {
		return nil, err
	}
	plan := &Plan{Placement: *placement}
	r := p.rightsOf(j, placement.Option, anyAllowed, j.Hold != nil)
	for _, id := range victims {
		a := p.state.LiveAttempt(id)
		// One that has stopped by itself meanwhile has made its room already.
		if a == nil || a.Stop != nil || slices.ContainsFunc(plan.Victims, func(v Victim) bool { return v.Attempt == a }) {
			continue
		}
		rule := r.over(a)
		if rule == "" {
			return nil, fmt.Errorf("job %s may not be displaced now", id.Job)
		}
		plan.Victims = append(plan.Victims, Victim{a, rule})
	}
	matches, gate := p.affordable(j, placement.Option), p.Gate(j, placement.Option)
	sites := make([]site, len(plan.Slots))
	for i := range plan.Slots {
		slot := &plan.Slots[i]
		sites[i] = site{node: p.state.Nodes[slot.Node], need: slot.Need()}
		n := sites[i].node
		switch {
		case !slices.ContainsFunc(matches, func(m fit.Match) bool { return m.Group == n.Group && sameAmounts(m.Need, slot.Need()) }):
			return nil, fmt.Errorf("node %s does not suit the job, or its budget cannot pay for it", n.Name)
		case n.Group.Domain != sites[0].node.Group.Domain:
			return nil, errors.New("the nodes are in different zones or pools")
		case !lets(gate, n, slot.Need()):
			return nil, fmt.Errorf("node %s is closed, reserved or held", n.Name)
		case !p.roomWithout(j, n, plan.Victims).Contains(slot):
			return nil, fmt.Errorf("the job would not fit on %s", n.Name)
		}
	}
	draws := p.drawsAt(j, sites)
	if !p.covered(j, draws, plan.Victims) {
		return nil, errors.New("a consumable, a quota or a limit would not have room for the job")
	}
	for i, v := range plan.Victims {
		if p.needless(j, sites, draws, plan.Victims, i) {
			return nil, fmt.Errorf("job %s need not be displaced now", v.Attempt.ID.Job)
		}
	}
	return plan, nil
}

// Stands reports whether an option could still start on these nodes, once other jobs had left them.
func (p *Planner) Stands(j *cluster.Job, option int, nodes []string) bool {
	matches, gate := p.affordable(j, option), p.Gate(j, option)
	return len(matches) > 0 && !slices.ContainsFunc(nodes, func(name string) bool {
		n := p.state.Nodes[name]
		return gate.Bars(n) != fit.Fits || !slices.ContainsFunc(matches, func(m fit.Match) bool { return m.Group == n.Group })
	})
}

// sameAmounts ignores the share of a need that has no cards, which a slot does not record.
func sameAmounts(a, b cluster.Need) bool {
	if a.Cards == 0 {
		a.Share = b.Share
	}
	return a == b
}

// Displacement tells a victim of the plan who takes its place, and how their budgets stand.
func (p *Planner) Displacement(j *cluster.Job, plan *Plan, v Victim) *model.Displacement {
	by := &model.Displacement{Job: j.ID.String(), User: j.User, Budget: j.Spec.Budget, Rule: string(v.Rule)}
	r := p.rightsOf(j, plan.Option, anyAllowed, j.Hold != nil)
	switch theirs := v.Attempt.Job.Account; {
	case theirs != nil:
		ratios := r.ranking.Against(r.leaf, r.pledge, theirs.Budget)
		by.Ratio, by.VictimRatio = &ratios.Newcomer, &ratios.Victim
	case j.Account != nil:
		by.Ratio = new(p.Ranking(j.Account.Budget.Policy).Ratio(j.Account.Budget))
	}
	return by
}
