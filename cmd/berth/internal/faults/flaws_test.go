package faults

import (
	"math"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// flaw takes one safeguard out: of the model's broker, shells or agents, or of a proposal on its way to the real matcher.
type flaw string

const (
	noFlaw                    flaw = ""
	noFence                   flaw = "the log takes an append whatever sequence it expects"
	noKeys                    flaw = "requests have no idempotency key"
	acknowledgesBeforeStoring flaw = "intake acknowledges before it stores"
	actsBeforeStoring         flaw = "the matcher sends orders before it stores"
	oldOrdersFollowed         flaw = "agents follow orders of any age"
	exitsReportedEarly        flaw = "agents report an exit before it has happened"
	joinsBeforeClearing       flaw = "agents join while they still run lost tasks"
	joinsHaveNoRound          flaw = "a join does not say how old it is"
	stepsHaveNoVersion        flaw = "a placer's step does not say how old it is"
	leasesRunThroughOutages   flaw = "node leases run while the broker is away"
	noContracts               flaw = "the matcher ignores min_runtime"
	noHolds                   flaw = "the matcher ignores hold_after"
	debitsRounded             flaw = "debits are rounded to seconds"
	noWakeUps                 flaw = "the matcher sets no alarm"
)

// tamper changes a proposal that has just been decoded.
func (f flaw) tamper(proposal cluster.Proposal, s *cluster.State) cluster.Proposal {
	switch p := proposal.(type) {
	case *cluster.JoinNode:
		if f == joinsHaveNoRound {
			p.Round = math.MaxUint64
		}
	case *cluster.ChangeCopies:
		if service := s.Service(p.Service); f == stepsHaveNoVersion && service != nil {
			p.Version = service.Version
		}
	case *cluster.Debit:
		if f == debitsRounded {
			p.Amount -= p.Amount % cluster.Cost(model.One, *duration(second))
		}
	case *cluster.SubmitJobs:
		for _, spec := range p.Jobs {
			if f == noContracts {
				spec.MinRuntime = nil
			}
		}
	case *cluster.ApplyResources:
		if settings, ok := p.Resources[0].Resource.(*model.Settings); ok && f == noHolds {
			settings.HoldAfter = duration(hour)
		}
	}
	return proposal
}

// exposedBy is false for a kind of fault that would only thin out the rare chain of events which a flaw needs.
func (f flaw) exposedBy(kind fault) bool {
	switch f {
	case joinsHaveNoRound:
		return kind.name == "agent cut" || kind.name == "old proposals"
	case leasesRunThroughOutages:
		return kind.name == "broker outage"
	}
	return true
}
