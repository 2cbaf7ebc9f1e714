package bus

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth/internal/cluster"
)

func TestProposalsThatAreIgnoredAreRepeatedLessAndLessOften(t *testing.T) {
	var r Repeater
	var sent []cluster.Time
	for now := cluster.Time(0); now <= 8000; now += 500 {
		if r.Due([]cluster.Proposal{&cluster.LaunchNode{Serial: 1}}, now) {
			sent = append(sent, now)
		}
	}
	assert.Equal(t, []cluster.Time{0, 1000, 3000, 7000}, sent)
	assert.True(t, r.Due([]cluster.Proposal{&cluster.LaunchNode{Serial: 2}}, 8000))
	assert.False(t, r.Due(nil, 8000))
	assert.Equal(t, cluster.Never, r.Again)
}
