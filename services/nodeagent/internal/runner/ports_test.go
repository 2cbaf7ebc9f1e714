//go:build linux

package runner

import (
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPortsAvoidTheEphemeralRangeIfTheyCan(t *testing.T) {
	ours := ephemeralPorts()
	assert.Positive(t, ours.first)
	assert.GreaterOrEqual(t, ours.last, ours.first)

	candidates := newPortPicker(portRange{15_000, 65_535}).candidates
	assert.Equal(t, []int{10_000, 14_999}, []int{slices.Min(candidates), slices.Max(candidates)})
	assert.Equal(t, newPortPicker(portRange{}).candidates, newPortPicker(portRange{1024, 65_535}).candidates)
}

func TestAPortThatIsBoundOrGivenIsPassedOver(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	picker := newPortPicker(ephemeralPorts())
	given, err := picker.pick()
	require.NoError(t, err)

	all := picker.candidates
	picker.candidates = []int{given, listener.Addr().(*net.TCPAddr).Port}
	_, err = picker.pick()
	assert.EqualError(t, err, "all 2 that Berth gives out are in use")

	picker.candidates = all
	for range 1000 {
		_, err := picker.pick()
		require.NoError(t, err)
	}
	assert.Len(t, picker.given, 1001)
}
