package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/pkg/model"
)

// heldSpan is GPUs that were held from one time to another.
type heldSpan struct {
	rate     model.Milli
	from, to Time
}

func heldUntil(spans []heldSpan, t Time) (total model.GPUTime) {
	for _, s := range spans {
		total += Cost(s.rate, max(min(s.to, t).Sub(s.from), 0))
	}
	return total
}

func TestMeterAgreesWithAListOfSpans(t *testing.T) {
	const (
		window   = model.Duration(1000 * time.Second)
		spacing  = model.Duration(time.Second)
		mostRate = 8 * model.One
	)
	rapid.Check(t, func(t *rapid.T) {
		var meter Meter
		var spans []heldSpan
		now := Time(1_000_000)
		for range rapid.IntRange(1, 200).Draw(t, "changes") {
			now += Time(rapid.Int64Range(0, 30_000).Draw(t, "gap"))
			if i := rapid.IntRange(-len(spans)-1, len(spans)-1).Draw(t, "span"); i < 0 {
				spans = append(spans, heldSpan{model.Milli(rapid.Int64Range(1, int64(mostRate)).Draw(t, "rate")), now, Never})
				meter.change(now, spans[len(spans)-1].rate, window)
			} else if s := &spans[i]; s.to == Never {
				// An exit may be reported long after it happened.
				s.to = Time(rapid.Int64Range(int64(s.from), int64(now)).Draw(t, "end"))
				meter.change(s.to, -s.rate, window)
			}
			require.Equal(t, heldUntil(spans, now), meter.Total(now))

			var everHeld model.Milli
			for _, s := range spans {
				everHeld += s.rate
			}
			exact := heldUntil(spans, now) - heldUntil(spans, now.Add(-window))
			require.InDelta(t, int64(exact), int64(meter.InWindow(now, window)), float64(Cost(everHeld, spacing)))
		}
	})
}

func TestMeterStaysSmallAndExactThroughALongHistory(t *testing.T) {
	const window, rounds = model.Duration(1000 * time.Second), 100_000
	var meter Meter
	now := Time(1)
	for range rounds {
		meter.change(now, model.One, window)
		meter.change(now+2000, -model.One, window)
		now += 4000
	}
	require.LessOrEqual(t, len(meter.points), maxPoints)
	require.Equal(t, Cost(model.One, rounds*model.Duration(2*time.Second)), meter.Total(now))
	require.Equal(t, Cost(model.One, window/2), meter.InWindow(now, window))
}
