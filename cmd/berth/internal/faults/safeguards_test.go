//go:build !race

package faults

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestTheSimulationFailsWithoutEachSafeguard shows that its faults are harsh enough, and its judge strict enough, for a pass to mean something.
func TestTheSimulationFailsWithoutEachSafeguard(t *testing.T) {
	const mostSeeds = 500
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
					t.Log(broken)
					require.Regexp(t, fmt.Sprintf(`(?s)^seed %d fails .* -seed %[1]d$`, seed), report(seed, broken))
					return
				}
			}
			require.Failf(t, "the flaw went unnoticed", "none of %d seeds broke the rule %q", mostSeeds, c.breaks)
		})
	}
}
