package matcher

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/berth-scheduler/berth/internal/admit"
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// answer carries out a user's request, unless its key shows that this was done before.
func (c *Core) answer(p cluster.UserProposal) {
	request := p.Header()
	receipt, repeated := c.state.Repeat(request, c.now)
	if !repeated {
		receipt = c.carryOut(p)
	}
	c.emit(request.User, &cluster.RequestAnswered{Request: request.ID, Key: request.Key, Digest: request.Digest, Receipt: receipt})
}

func (c *Core) carryOut(proposal cluster.UserProposal) cluster.Receipt {
	who, refusal := admit.Rights(c.state, proposal)
	if refusal != nil {
		return cluster.Receipt{Refusal: refusal}
	}
	switch p := proposal.(type) {
	case *cluster.SubmitJobs:
		return c.submit(who, p)
	case *cluster.CancelJob:
		return c.cancel(p)
	case *cluster.ApplyResources:
		return c.applyResources(who, p)
	case *cluster.DeleteResource:
		return c.deleteResource(p)
	case *cluster.DrainNode:
		return c.onNode(p.Node, func(n *cluster.Node) cluster.Receipt { return c.drain(p, n) })
	case *cluster.InterruptNode:
		return c.onNode(p.Node, func(n *cluster.Node) cluster.Receipt { return c.interrupt(p, n) })
	case *cluster.AdjustConsumable:
		adjusted, refusal := admit.Adjustment(c.state, p.Name, p.By)
		if refusal == nil {
			c.emit(p.User, &cluster.ResourceApplied{Resource: model.Object{Resource: adjusted}})
		}
		return cluster.Receipt{Refusal: refusal}
	case *cluster.ScaleService:
		scaled, refusal := admit.Scaling(c.state, c.now, who, p.Service, p.Copies)
		if refusal == nil && *c.state.Service(p.Service).Spec.Copies != p.Copies {
			c.emit(p.User, &cluster.ResourceApplied{Resource: model.Object{Resource: scaled}})
		}
		return cluster.Receipt{Refusal: refusal}
	case *cluster.RollBackService:
		target, refusal := admit.Rollback(c.state, c.now, who, p.Service, p.To)
		if refusal == nil {
			from := c.state.Service(p.Service).Current().Number
			c.emit(p.User, &cluster.ServiceRolledBack{Service: p.Service, From: from, To: target.Number, Why: p.User + " asked for it"})
		}
		return cluster.Receipt{Refusal: refusal}
	case *cluster.ResumeNode:
		return c.onNode(p.Node, func(n *cluster.Node) cluster.Receipt { return c.resume(p, n) })
	case *cluster.RemoveNode:
		return c.onNode(p.Node, func(n *cluster.Node) cluster.Receipt { return c.removeNode(p, n) })
	case *cluster.AddCredential:
		return c.addCredential(p)
	case *cluster.RevokeCredential:
		return c.revokeCredential(who, p)
	case *cluster.RecordRefusal:
		return cluster.Receipt{Refusal: &cluster.Refusal{Code: cluster.Invalid, Problems: p.Problems}}
	}
	return refused(cluster.Invalid, "", "the request is of no known kind")
}

func refused(code cluster.RefusalCode, hint, format string, args ...any) cluster.Receipt {
	return cluster.Receipt{Refusal: cluster.Refuse(code, "", hint, format, args...)}
}

func (c *Core) submit(who admit.Actor, p *cluster.SubmitJobs) cluster.Receipt {
	jobs, refusal := admit.Jobs(c.state, c.now, who, p.Jobs, p.Past)
	if refusal != nil {
		return cluster.Receipt{Refusal: refusal}
	}
	receipt := cluster.Receipt{Job: c.state.NextJob(), Count: len(jobs)}
	for _, job := range jobs {
		id := c.state.NextJob()
		c.emit(p.User, &cluster.JobSubmitted{Job: id, Spec: job.Spec, Policy: job.Policy, Past: job.Past})
		if j := c.state.Job(id); j != nil {
			c.submitted = append(c.submitted, j)
		}
	}
	return receipt
}

func (c *Core) applyResources(who admit.Actor, p *cluster.ApplyResources) cluster.Receipt {
	objects, refusal := admit.Resources(c.state, c.now, who, p.Resources)
	if refusal != nil {
		return cluster.Receipt{Refusal: refusal}
	}
	var receipt cluster.Receipt
	var changed []model.Object
	for _, object := range objects {
		kind, name := object.Identity()
		change := model.Change{Kind: kind, Name: name, Result: "updated"}
		if stored := c.state.Resource(kind, name); stored == nil {
			change.Result = "created"
		} else if sameResource(stored, object.Resource) {
			change.Result = "unchanged"
		}
		if definition, ok := object.Resource.(*model.JobDefinition); ok {
			if change.Revision = definition.Revision; change.Result == "unchanged" {
				change.Revision = c.state.Definition(name).Revision
			}
		}
		if service, ok := object.Resource.(*model.Service); ok {
			change.Revision = service.Revision
		}
		if receipt.Changes = append(receipt.Changes, change); change.Result != "unchanged" {
			changed = append(changed, object)
		}
	}
	// What is named goes before what names it, whatever the order in the file.
	order := func(o model.Object) int {
		kind, _ := o.Identity()
		return slices.Index(model.StoredKinds(), kind)
	}
	slices.SortStableFunc(changed, func(a, b model.Object) int { return cmp.Compare(order(a), order(b)) })
	for _, object := range changed {
		c.emit(p.User, &cluster.ResourceApplied{Resource: object})
	}
	c.findCaps()
	return receipt
}

func sameResource(stored, given model.Resource) bool {
	switch r := given.(type) {
	case *model.Policy:
		given = r.WithDefaults()
	case *model.Settings:
		given = r.WithDefaults()
	case *model.JobDefinition:
		renumbered := *r
		if latest, ok := stored.(*model.JobDefinition); ok {
			renumbered.Revision = latest.Revision
		}
		given = &renumbered
	}
	// As JSON, an empty list and none are the same.
	before, errBefore := json.Marshal(stored)
	after, errAfter := json.Marshal(given)
	return errBefore == nil && errAfter == nil && string(before) == string(after)
}

func (c *Core) deleteResource(p *cluster.DeleteResource) cluster.Receipt {
	if refusal := admit.Deletion(c.state, p.Kind, p.Name); refusal != nil {
		return cluster.Receipt{Refusal: refusal}
	}
	if v := c.state.Service(p.Name); p.Kind == model.KindService {
		for _, j := range slices.Clone(v.Copies) {
			c.retireCopy(p.User, j, "its service was deleted")
		}
	}
	if p.Kind == model.KindUser {
		c.revokeAllOf(p.User, p.Name)
	}
	c.emit(p.User, &cluster.ResourceDeleted{Kind: p.Kind, Name: p.Name})
	c.findCaps()
	return cluster.Receipt{}
}
