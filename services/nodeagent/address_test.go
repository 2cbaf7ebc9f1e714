//go:build linux

package nodeagent

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth/internal/cluster"
)

func TestAChangedAddressOrLabelIsRegisteredAndTasksGoOn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stop := r.startAgent()
	r.with(func() { assert.Equal(t, "127.0.0.1", r.orders.Address) })
	r.place(r.script(1, "await go; exit 3"))
	r.started(1)
	stop()

	placedMeanwhile := r.script(2, "echo $MASTER_ADDR")
	placedMeanwhile.MainAddress = "127.0.0.1"
	r.place(placedMeanwhile)
	r.with(func() { r.refusesJoins = true })
	moved := testNode
	moved.Address, moved.Labels = "localhost", map[string]string{"rack": "7"}
	ready, _ := r.launchAgent(moved)
	assert.Equal(t, cluster.Exit{}, r.ended(2).Exit, "a task starts while the old address is registered")
	assert.Equal(t, "localhost\n", r.output(2))

	r.await("the node asks to join", func() bool { return r.joins[len(r.joins)-1].Spec.Address == "localhost" })
	r.with(func() { r.refusesJoins = false })
	receive(t, ready)
	r.with(func() { assert.Equal(t, "localhost", r.orders.Address) })
	r.touch("go")
	assert.Equal(t, cluster.Exit{Code: 3}, r.ended(1).Exit)
}
