package matcher

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/bus/bustest"
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
)

func TestLargeOrdersAreSplitIntoNumberedParts(t *testing.T) {
	broker := bustest.Start(t)
	conn := broker.Connect(t, broker.ServiceURL())
	links, err := listenToNodes(conn, cluster.New())
	require.NoError(t, err)
	defer links.close()
	heard, err := conn.NATS.SubscribeSync(nodelink.OrdersSubject("n.1"))
	require.NoError(t, err)

	for _, size := range []struct {
		tasks, bytes int
		split        bool
	}{{0, 0, false}, {3, 10, false}, {37, 100 << 10, true}, {3, 800 << 10, true}} {
		sent := nodelink.Orders{Agent: "agent", Since: 7, Gone: []cluster.TaskID{{AttemptID: cluster.AttemptID{Job: cluster.JobNumber(99), Number: 1}}}}
		var want []cluster.TaskID
		for i := range size.tasks {
			want = append(want, cluster.TaskID{AttemptID: cluster.AttemptID{Job: cluster.JobNumber(1).Plus(i), Number: 1}})
			sent.Tasks = append(sent.Tasks, nodelink.Task{ID: want[i], Command: []string{strings.Repeat("x", size.bytes)}})
		}
		links.send("n.1", sent)

		var tasks, gone []cluster.TaskID
		parts := 0
		for more := true; more; parts++ {
			msg, err := heard.NextMsg(time.Minute)
			require.NoError(t, err)
			assert.LessOrEqual(t, len(msg.Data), ordersBytes)
			var part nodelink.Orders
			require.NoError(t, json.Unmarshal(msg.Data, &part))
			assert.Equal(t, parts, part.Part)
			assert.Equal(t, sent.Since, part.Since)
			for _, task := range part.Tasks {
				tasks = append(tasks, task.ID)
			}
			gone, more = append(gone, part.Gone...), part.More
		}
		assert.Equal(t, want, tasks)
		assert.Equal(t, sent.Gone, gone)
		assert.Equal(t, size.split, parts > 1)
	}
}
