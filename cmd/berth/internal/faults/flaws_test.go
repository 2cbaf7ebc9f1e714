package faults

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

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

// TestTheSimulationFailsWithoutEachSafeguard shows that its faults are harsh enough, and its judge strict enough, for a pass to mean something.
func TestTheSimulationFailsWithoutEachSafeguard(t *testing.T) {
	const mostSeeds = 150
	for _, c := range []struct {
		flaw   flaw
		breaks rule
	}{
		{stepsHaveNoVersion, nothingOverdrawn},
		{oldOrdersFollowed, oneLiveAttempt},
		{exitsReportedEarly, freeAfterExit},
		{joinsBeforeClearing, freeAfterExit},
		{joinsHaveNoRound, freeAfterExit},
		{noContracts, contractsHold},
		{debitsRounded, debitsExact},
		{noKeys, exactlyOnce},
		{acknowledgesBeforeStoring, exactlyOnce},
		{noHolds, trueReasons},
		{noFence, replays},
		{leasesRunThroughOutages, outagesStopNothing},
		{actsBeforeStoring, storedFirst},
		{noWakeUps, converges},
	} {
		t.Run(string(c.flaw), func(t *testing.T) {
			t.Parallel()
			for seed := uint64(1); seed <= mostSeeds; seed++ {
				if broken := simulate(seed, c.flaw, nil, map[string]int{}); broken != nil && broken.rule == c.breaks {
					t.Logf("seed %d: %v", seed, broken)
					return
				}
			}
			require.Failf(t, "the flaw went unnoticed", "none of %d seeds broke the rule %q", mostSeeds, c.breaks)
		})
	}
}
