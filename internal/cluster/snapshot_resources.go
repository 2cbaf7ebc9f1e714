package cluster

import (
	"cmp"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/internal/fields"
	"github.com/berth-scheduler/berth/pkg/model"
)

// named codes a map of records that are never nil.
func named[T any](c *stateCoder, m *map[string]*T, record func(*T)) {
	fields.Map(c.Coder, m, func(v **T) { fields.Optional(c.Coder, v, record) })
}

func (c *stateCoder) budgets() {
	accounts := slices.SortedFunc(maps.Values(c.s.accounts), func(a, b *Account) int {
		return cmp.Or(cmp.Compare(a.Policy, b.Policy), cmp.Compare(a.Path, b.Path))
	})
	fields.List(c.Coder, &accounts, c.accountRef)
	named(c, &c.s.Policies, func(p *Policy) {
		fields.JSON(c.Coder, &p.Spec)
		c.meter(&p.Capacity)
		c.limitRef(&p.Running)
	})
}

func (c *stateCoder) accountRef(account **Account) {
	c.accounts.Ref(c.Coder, account, func(a *Account) {
		fields.String(c.Coder, &a.Policy, &a.Path)
		c.accountRef(&a.Parent)
		fields.Word(c.Coder, &a.Meter)
		fields.Int(c.Coder, &a.window)
		fields.Int(c.Coder, &a.Debited)
		c.meter(&a.Held)
		c.meter(&a.DebugContracts)
	})
}

func (c *stateCoder) meter(m *Meter) {
	c.Record(func() {
		fields.Int(c.Coder, &m.Rate)
		fields.List(c.Coder, &m.points, func(p *meterPoint) {
			fields.Int(c.Coder, &p.at)
			fields.Int(c.Coder, &p.total)
		})
	})
}

func (c *stateCoder) limitRef(l **Limit) { c.limits.Ref(c.Coder, l, c.limit) }

func (c *stateCoder) limit(l *Limit) {
	fields.Int(c.Coder, &l.Kind)
	fields.Word(c.Coder, &l.Owner, &l.InstanceType)
	fields.Int(c.Coder, &l.Max, &l.Consumed)
	fields.Bool(c.Coder, &l.Spends)
}

func (c *stateCoder) resources() {
	s := c.s
	if c.Reading() {
		clear(s.Queues)
		clear(s.Pools)
	}
	fields.JSON(c.Coder, &s.Settings)
	c.queues(&s.Queues)
	fields.Map(c.Coder, &s.InstanceTypes, func(t **model.InstanceType) { fields.JSON(c.Coder, t) })
	named(c, &s.Pools, c.pool)
	named(c, &s.Consumables, func(consumable *Consumable) {
		fields.JSON(c.Coder, &consumable.Spec)
		c.limits.Define(c.Coder, &consumable.Units, c.limit)
	})
	fields.Map(c.Coder, &s.Reservations, c.reservationRef)
	fields.Map(c.Coder, &s.definitions, func(r *revisions) {
		c.Record(func() {
			fields.List(c.Coder, &r.kept, func(d **model.JobDefinition) { fields.JSON(c.Coder, d) })
			fields.Int(c.Coder, &r.last)
		})
	})
	c.quotas()
}

func (c *stateCoder) queues(queues *map[string]*model.Queue) {
	fields.Map(c.Coder, queues, func(q **model.Queue) { fields.JSON(c.Coder, q) })
}

// quotas leaves out those that only count, since a mere search makes them. One that is drawn on comes with the draw.
func (c *stateCoder) quotas() {
	set := slices.DeleteFunc(slices.Collect(maps.Values(c.s.quotas)), func(l *Limit) bool { return l.Max == Unlimited })
	slices.SortFunc(set, func(a, b *Limit) int {
		return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.InstanceType, b.InstanceType))
	})
	fields.List(c.Coder, &set, c.limitRef)
}

func (c *stateCoder) pool(p *Pool) {
	if c.Reading() {
		p.joined = map[string]model.Hardware{}
	}
	fields.JSON(c.Coder, &p.Spec)
	c.limits.Define(c.Coder, &p.GPUs, c.limit)
	c.limits.Define(c.Coder, &p.CPUs, c.limit)
	fields.Int(c.Coder, &p.Warm)
	fields.List(c.Coder, &p.Setbacks, func(setback **Setback) { fields.JSON(c.Coder, setback) })
	fields.Map(c.Coder, &p.joined, func(h *model.Hardware) { fields.JSONValue(c.Coder, h) })
	fields.Pointers(c.Coder, &p.Instances, func(instance *Instance) {
		fields.String(c.Coder, &instance.Name)
		fields.JSONValue(c.Coder, &instance.Hardware)
		fields.Int(c.Coder, &instance.Phase)
		fields.Int(c.Coder, &instance.Requested)
		fields.JSON(c.Coder, &instance.StopFailure)
	})
}

// reservationRef leaves the nodes to fleet.
func (c *stateCoder) reservationRef(reservation **Reservation) {
	c.reservations.Ref(c.Coder, reservation, func(r *Reservation) {
		fields.JSON(c.Coder, &r.Spec)
		fields.Int(c.Coder, &r.Start, &r.End)
	})
}

func (c *stateCoder) access() {
	a := c.s.access
	fields.Map(c.Coder, &a.users, func(u **model.User) { fields.JSON(c.Coder, u) })
	fields.Map(c.Coder, &a.deleted, func(deleted *bool) { fields.Bool(c.Coder, deleted) })
	fields.Map(c.Coder, &a.credentials, func(credential **Credential) { fields.JSON(c.Coder, credential) })
	fields.Map(c.Coder, &a.identities, func(id *string) { fields.String(c.Coder, id) })
}

func (c *stateCoder) serving() {
	fields.List(c.Coder, &c.s.Services, c.serviceRef)
	c.jobRefs(&c.s.DrainingCopies)
	c.jobRefs(&c.s.DelayedCopies)
	fields.Int(c.Coder, &c.s.ServingVersion)
}

func (c *stateCoder) serviceRef(service **Service) {
	c.services.Ref(c.Coder, service, func(v *Service) {
		fields.JSON(c.Coder, &v.Spec)
		fields.List(c.Coder, &v.Revisions, c.revisionRef)
		c.jobRefs(&v.Copies)
		fields.Int(c.Coder, &v.Version)
		fields.Int(c.Coder, &v.ReadyBefore, &v.SurvivalChanges, &v.lastRevision)
		fields.Bool(c.Coder, &v.OnTrial, &v.Survives)
		fields.JSON(c.Coder, &v.Rollback)
	})
}

func (c *stateCoder) revisionRef(revision **Revision) {
	c.revisions.Ref(c.Coder, revision, func(r *Revision) {
		fields.Int(c.Coder, &r.Number, &r.Copies)
		fields.JSONValue(c.Coder, &r.Spec)
		fields.JSON(c.Coder, &r.Job)
		fields.Word(c.Coder, &r.User, &r.Policy)
		fields.Bool(c.Coder, &r.Served, &r.Rejected)
	})
}

func (c *stateCoder) secrets() {
	fields.Map(c.Coder, &c.s.Secrets, func(secret **model.Secret) { fields.JSON(c.Coder, secret) })
}
