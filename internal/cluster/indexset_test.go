package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestSetOperationsAgreeWithOneIndexAtATime(t *testing.T) {
	const limit = 40
	rapid.Check(t, func(t *rapid.T) {
		first, end := rapid.IntRange(0, limit).Draw(t, "first"), rapid.IntRange(0, limit).Draw(t, "end")
		first = min(first, end)
		var some IndexSet
		for _, index := range rapid.SliceOf(rapid.IntRange(0, limit)).Draw(t, "indices") {
			some.add(index)
		}
		rest, both := span(first, end).minus(&some), span(first, end)
		both.addAll(&some)

		var wantRest, wantBoth IndexSet
		for index := range limit + 1 {
			inSpan := index >= first && index < end
			if inSpan && !some.Has(index) {
				wantRest.add(index)
			}
			if inSpan || some.Has(index) {
				wantBoth.add(index)
			}
		}
		require.Equal(t, []any{wantRest.String(), wantRest.Len()}, []any{rest.String(), rest.Len()})
		require.Equal(t, []any{wantBoth.String(), wantBoth.Len()}, []any{both.String(), both.Len()})
	})
}
