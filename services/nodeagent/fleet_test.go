//go:build linux

package nodeagent

import (
	"encoding/json"
	"fmt"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/pkg/model"
)

func TestOneAgentServesAThousandNodes(t *testing.T) {
	r := newRig(t)
	r.with(func() { r.mute = true })
	nodes := make([]model.NodeSpec, 1000)
	for i := range nodes {
		nodes[i] = model.NodeSpec{Name: fmt.Sprint("n-", i), Hardware: testNode.Hardware}
	}
	var heard sync.Map
	_, err := r.conn.NATS.Subscribe(nodelink.AllHeartbeats, func(msg *nats.Msg) {
		var beat nodelink.Heartbeat
		assert.NoError(t, json.Unmarshal(msg.Data, &beat))
		heard.Store(beat.Node, true)
		if beat.Round != 0 {
			return
		}
		orders := nodelink.Orders{Cluster: "first", Round: 1, Full: true, Agent: beat.Agent, Hardware: &testNode.Hardware, Address: "127.0.0.1"}
		if beat.Node == "n-999" {
			orders.Tasks = []nodelink.Task{r.script(1, "echo $BERTH_NODE > node")}
		}
		data, err := json.Marshal(orders)
		assert.NoError(t, err)
		_ = r.conn.NATS.Publish(nodelink.OrdersSubject(beat.Node), data)
	})
	require.NoError(t, err)

	ready, _ := r.launchAgent(nodes...)
	receive(t, ready)
	for _, node := range nodes {
		_, found := heard.Load(node.Name)
		assert.True(t, found, node.Name)
	}
	assert.Equal(t, "n-999", r.ended(1).Node)
	assert.Equal(t, "n-999\n", r.read("node"))
}
