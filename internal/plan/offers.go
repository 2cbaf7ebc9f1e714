package plan

import (
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/fit"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Offer is a kind of node that a managed pool could start, and what a task would need there.
type Offer struct {
	model.Hardware
	In   *cluster.Pool
	Need cluster.Need
}

// Offers lists what enabled managed pools could start for an option: by the queue's
// order of pools, then by each pool's order of types, then of zones.
func (p *Planner) Offers(j *cluster.Job, option int) []Offer {
	o, d := &j.Shape.Options[option], p.Demand(j, option)
	if d.offers != nil || o.Reservation != "" {
		return d.offers
	}
	d.offers = []Offer{}
	queue := p.state.Queues[o.Queue]
	for _, pool := range p.state.PoolsOf(queue) {
		for _, instanceType := range pool.Spec.InstanceTypes {
			for _, zone := range pool.Zones() {
				h, known := p.state.Template(pool, instanceType, zone)
				if need, verdict := fit.Suits(o, queue, &h); known && verdict == fit.Fits && pool.Enabled() && pool.Takes(cluster.PoolSize{}, &h, o.Count) {
					d.offers = append(d.offers, Offer{h, pool, need})
				}
			}
		}
	}
	return d.offers
}

// Growth keeps the offers on which an option could start as soon as the nodes were there.
// Unbudgeted work only fills what is idle, so nothing grows for it.
func (p *Planner) Growth(j *cluster.Job, option int) []Offer {
	if j.Unbudgeted() || p.Barred(j, option) != Unbarred {
		return nil
	}
	return keep(p.Offers(j, option), func(o Offer) bool {
		return !p.state.Overpriced(o.In, &o.Hardware) && p.pays(j, option, &o.Hardware, o.Need) &&
			!p.outgrows(j, option, o, func(l *cluster.Limit) int64 { return p.Spare(j, l) })
	})
}

// outgrows reports whether an offer needs more than is left of a limit. New nodes raise what a policy
// does not hold back, so that is judged as with the pool at its largest.
func (p *Planner) outgrows(j *cluster.Job, option int, o Offer, left func(*cluster.Limit) int64) bool {
	for _, d := range p.state.DrawsOn(nil, j, &o.Hardware, o.Need, j.Shape.Options[option].Count) {
		room := left(d.Limit)
		if d.Limit.Kind == cluster.PolicyHoldBack && d.Limit.Max != cluster.Unlimited {
			policy, size := j.Account.Budget.Policy, p.state.SizeOf(o.In)
			more := model.Milli(max(o.In.Spec.MaxNodes-size.Joined(), 0))
			room += policy.Usable(policy.Capacity.Rate+more*p.state.NodeRate(j.Shape.Meter, &o.Hardware)) - d.Limit.Max
		}
		if room < d.Amount {
			return true
		}
	}
	return false
}
