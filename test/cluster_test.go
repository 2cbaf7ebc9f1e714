package test

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

func TestThreeServersFormAClusterInAnyOrderAndTwoAreEnough(t *testing.T) {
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

	// A server that is stopped hands its streams over, and one that is frozen is left.
	work := harness.NewWorkdir(t)
	long := d.Submit(work.Args("await done")...)
	d.Await(long, model.Running)
	logLeader(t, d).Stop()
	d.Up()
	logLeader(t, d).Freeze()
	runJobPatiently(t, d)

	// After a power cut, a majority is enough for a new leader.
	for _, m := range slices.Concat(d.Brokers, d.Matchers) {
		m.Kill()
	}
	for _, m := range slices.Concat(d.Brokers[:2], d.Matchers[:1]) {
		m.Start()
	}
	d.Matchers[0].AwaitReady()
	runJobPatiently(t, d)
	work.Touch("done")
	assert.Len(t, d.Await(long, model.Succeeded).Attempts, 1)
	for _, m := range slices.Concat(d.Intakes, d.Ledgers, d.Placers, d.Agents) {
		assert.True(t, m.Running(), m.Name)
	}
}

func logLeader(t *testing.T, d *harness.Deployment) *harness.Member {
	t.Helper()
	conn := d.Insider()
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	at := -1
	harness.Eventually(t, "the log has a leader", func() bool {
		if log, err := js.Stream(t.Context(), "BERTH_LOG"); err == nil {
			at = slices.IndexFunc(d.Brokers, func(m *harness.Member) bool { return m.Name == log.CachedInfo().Cluster.Leader })
		}
		return at >= 0
	})
	return d.Brokers[at]
}

// runJobPatiently repeats its submission, since an election may outlast one request.
func runJobPatiently(t *testing.T, d *harness.Deployment) {
	t.Helper()
	key, id := rand.Text(), ""
	harness.Eventually(t, "a submission is confirmed", func() bool {
		id = strings.TrimSpace(d.Run("", "submit", "-q", "--key", key, "--gpus", "1", "--", "true").Stdout)
		return id != ""
	})
	d.Must("wait", id)
}
