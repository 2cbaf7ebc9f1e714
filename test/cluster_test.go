package test

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

func TestThreeServersFormAClusterInAnyOrder(t *testing.T) {
	t.Parallel()
	d := harness.Deploy(t, harness.Plan{Brokers: 3, Copies: 2, Fleets: []string{uniformFleet("a", 1, 1), uniformFleet("b", 1, 1)}})
	for _, agent := range d.Agents {
		agent.Start().AwaitOutput("cannot reach")
	}
	for _, service := range d.Services() {
		service.Start().AwaitOutput("cannot connect to")
	}
	d.Brokers[2].Start()
	d.Matchers[0].AwaitOutput("cannot create the stream")
	d.Up()

	gang := d.Submit("--count", "2", "--gpus", "1", "--", "sh", "-c", "echo on $BERTH_NODE")
	d.Await(gang, model.Succeeded)
	assert.Regexp(t, "on [ab]-0", d.Must("logs", gang))

	js, err := jetstream.New(d.Insider())
	require.NoError(t, err)
	var names []string
	for stream := range js.ListStreams(t.Context()).Info() {
		names = append(names, stream.Config.Name)
		assert.Equal(t, 3, stream.Config.Replicas, stream.Config.Name)
	}
	assert.Subset(t, names, []string{"BERTH_INBOX", "BERTH_LOG", "KV_BERTH_LEASES"})
}
