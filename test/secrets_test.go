package test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/dockertest"
	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/internal/vault"
	"github.com/berth-scheduler/berth/pkg/events"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

const twoSubmitters = "{kind: User, name: alice, role: submitter}\n---\n{kind: User, name: bob, role: submitter}"

func storedValues(t *testing.T, c *harness.Cluster) int {
	js, err := jetstream.New(c.Insider())
	require.NoError(t, err)
	stream, err := js.Stream(t.Context(), bus.SecretStream)
	require.NoError(t, err)
	return int(stream.CachedInfo().State.Msgs)
}

func filesHolding(t *testing.T, dir, text string) (paths []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry == nil || !entry.Type().IsRegular() {
			return nil
		}
		if content, _ := os.ReadFile(path); strings.Contains(string(content), text) {
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

// seenBy returns what a task is given of the secret hf. It goes through a file, so that the cluster keeps no copy.
func seenBy(t *testing.T, c *harness.Cluster) string {
	t.Helper()
	work := harness.NewWorkdir(t)
	c.Await(c.Submit(work.Args(`printf %s "$TOKEN" >seen`, "--secret", "TOKEN=hf")...), model.Succeeded)
	return readFile(t, filepath.Join(work.Path, "seen"))
}

func TestASecretReachesItsTaskAndNothingElse(t *testing.T) {
	t.Parallel()
	const value = "010 Zebra-Quartz\n$HOME \"<é>\""
	c := harness.Start(t, uniformFleet("n", 1, 1))
	apply := func(value string) string {
		result := c.Run(fmt.Sprintf("{kind: Secret, name: hf, value: %q}", value), "apply", "-f", "-")
		require.Zero(t, result.Status, result.Stderr)
		return result.Stdout + result.Stderr
	}
	assert.Contains(t, apply(value), "created")
	assert.Contains(t, apply(value), "unchanged")
	assert.Equal(t, value, seenBy(t, c))

	assert.JSONEq(t, `{"kind": "Secret", "name": "hf", "owner": "dev"}`, c.Must("get", "secret", "hf", "-o", "json"))
	c.MustApply(c.Must("get", "secret", "hf", "-o", "yaml"))
	c.AwaitEvents(events.AuditStream, events.JobSucceeded, 1)
	for _, e := range c.Stream(events.AuditStream) {
		assert.NotContains(t, string(e.Data()), "fingerprint")
	}
	assert.NotEmpty(t, filesHolding(t, c.Dir, `"TOKEN":"hf"`), "the search reads the broker's files")
	for _, form := range []string{"Zebra-Quartz", base64.StdEncoding.EncodeToString([]byte(value))} {
		assert.Empty(t, filesHolding(t, c.Dir, form))
	}

	c.Stop()
	c.Restart()
	assert.Equal(t, value, seenBy(t, c))
	assert.Contains(t, apply("second"), "updated")
	assert.Equal(t, "second", seenBy(t, c))
	c.ApplyRefused("there is no policy", "{kind: Secret, name: other, value: x}\n---\n{kind: Queue, name: q, policy: none}")
	assert.Equal(t, 1, storedValues(t, c), "neither a replaced value nor a refused one is kept")
	c.Must("delete", "secret", "hf")
	assert.Zero(t, storedValues(t, c))
	c.Refused("does not exist", "submit", "--secret", "TOKEN=hf", "--", "true")
	c.ApplyRefused("a new secret needs a value", `{kind: Secret, name: hf, sealed: {entry: "1-A", fingerprint: x}}`)
}

func TestAValueThatNoRequestCameToNameIsSweptAway(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, uniformFleet("n", 1, 1))
	c.MustApply("{kind: Secret, name: hf, value: hers}")
	js, err := jetstream.New(c.Insider())
	require.NoError(t, err)
	for _, entry := range []string{"1-OLD", fmt.Sprint(time.Now().Unix(), "-NEW")} {
		_, err := js.Publish(t.Context(), bus.SecretPrefix+entry, []byte("sealed"))
		require.NoError(t, err)
	}
	c.Serve("intake")
	harness.Eventually(t, "a value has gone", func() bool { return seenBy(t, c) == "hers" && storedValues(t, c) == 2 })
	stream, err := js.Stream(t.Context(), bus.SecretStream)
	require.NoError(t, err)
	_, err = stream.GetLastMsgForSubject(t.Context(), bus.SecretPrefix+"1-OLD")
	require.ErrorIs(t, err, jetstream.ErrMsgNotFound)
}

func TestASecretIsForItsOwnerAndTheUsersThatItLists(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, uniformFleet("n", 1, 1))
	c.MustApply(twoSubmitters)
	alice, bob := c.As("alice"), c.As("bob")
	alice.MustApply("{kind: Secret, name: hf, value: hers}")

	c.Refused("dev may not use it", "submit", "--secret", "TOKEN=hf", "--", "true")
	bob.Refused("bob may not use it", "submit", "--secret", "TOKEN=hf", "--", "true")
	bob.ApplyRefused("bob may not use it", "{kind: Service, name: s, command: [sleep, 9], secrets: {TOKEN: hf}}")
	bob.MustApply("{kind: JobDefinition, name: d, command: ['true'], secrets: {TOKEN: hf}}")
	bob.Refused("bob may not use it", "submit", "--definition", "d")
	bob.ApplyRefused("belongs to alice", "{kind: Secret, name: hf, users: [bob]}")
	bob.Refused("belongs to alice", "delete", "secret", "hf")

	alice.MustApply("{kind: Secret, name: hf, users: [bob]}")
	assert.Equal(t, "hers", seenBy(t, bob))

	copies := harness.NewWorkdir(t)
	bob.MustApply(fmt.Sprintf("{kind: Service, name: s, command: [sh, -c, 'echo $TOKEN >seen; exec sleep 999'], workdir: %q, secrets: {TOKEN: hf}}", copies.Path))
	assert.Equal(t, "hers", copies.Await("seen"))

	// What is withdrawn while a job waits does not reach it.
	work := harness.NewWorkdir(t)
	first := bob.Submit(work.Args("await go")...)
	second := bob.Submit("--secret", "TOKEN=hf", "--depends-on", first, "--", "true")
	alice.MustApply("{kind: Secret, name: hf}")
	work.Touch("go")
	reason := bob.Await(second, model.Failed).Reason
	assert.Equal(t, model.ReasonStartFailed, reason.Code)
	assert.Contains(t, reason.Message, "bob may not use it")
	alice.Must("delete", "secret", "hf")
}

func TestOnlyTheTasksNodeIsGivenItsSecrets(t *testing.T) {
	t.Parallel()
	c, work := startWithOwnAgent(t, "{}"), harness.NewWorkdir(t)
	c.MustApply("{kind: Secret, name: hf, value: hers}")
	conn := c.Insider()
	orders, err := conn.SubscribeSync(nodelink.OrdersSubject("n"))
	require.NoError(t, err)
	require.NoError(t, conn.Flush())
	c.agent.Kill()
	id := c.Submit(work.Args(`echo $TOKEN >seen; await never`, "--secret", "TOKEN=hf")...)
	var ordered nodelink.Orders
	for len(ordered.Tasks) == 0 {
		msg, err := orders.NextMsg(harness.Patience)
		require.NoError(t, err)
		require.NotContains(t, string(msg.Data), "hers")
		require.NoError(t, json.Unmarshal(msg.Data, &ordered))
	}
	ask := func(node string, task cluster.TaskID) *nats.Subscription {
		request, err := json.Marshal(nodelink.SecretsRequest{Cluster: ordered.Cluster, Task: task})
		require.NoError(t, err)
		replies, err := conn.SubscribeSync(conn.NewInbox())
		require.NoError(t, err)
		require.NoError(t, conn.PublishRequest(nodelink.SecretSubject(node), replies.Subject, request))
		return replies
	}
	stranger := ask("other", ordered.Tasks[0].ID)
	reply, err := ask("n", ordered.Tasks[0].ID).NextMsg(harness.Patience)
	require.NoError(t, err)
	assert.Contains(t, string(reply.Data), base64.StdEncoding.EncodeToString([]byte("hers")))

	c.startAgent()
	assert.Equal(t, "hers", work.Await("seen"))
	c.Await(id, model.Running)
	late := ask("n", ordered.Tasks[0].ID)
	assert.Equal(t, "hers", seenBy(t, c.Cluster), "by now both requests have been dealt with")
	for _, replies := range []*nats.Subscription{stranger, late} {
		_, err := replies.NextMsg(time.Nanosecond)
		require.ErrorIs(t, err, nats.ErrTimeout)
	}
}

func TestAMatcherWithoutTheKeyFailsTheTaskAndSaysWhy(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, uniformFleet("n", 1, 1), "--without", "matcher")
	config := readFile(t, filepath.Join(c.Dir, "server.yaml"))
	keys := regexp.MustCompile(`(?m)^secret_keys:\n *- (.*)$`)
	withKeys := func(list string) *harness.Process {
		return harness.Spawn(t, "serve", "matcher", "--config", harness.WriteFile(t, "server.yaml", keys.ReplaceAllString(config, "secret_keys: "+list)))
	}
	other := fmt.Sprintf("%q", vault.NewKey())
	matcher := withKeys("[" + other + "]")
	c.MustApply("{kind: Secret, name: hf, value: hers}")
	reason := c.Await(c.Submit("--secret", "TOKEN=hf", "--", "true"), model.Failed).Reason
	assert.Contains(t, reason.Message, "none of the matcher's secret_keys opens it")

	matcher.Stop()
	keyless := withKeys("[]")
	keyless.AwaitOutput(`"secrets":["hf"]`)
	keyless.Stop()
	withKeys("[" + other + ", ${1}]")
	assert.Equal(t, "hers", seenBy(t, c), "an older key still opens what it sealed")
}

func TestASecretOpensOnlyItsOwnRegistry(t *testing.T) {
	t.Parallel()
	registry, another := dockertest.StartRegistry(t, "sesame"), dockertest.StartRegistry(t, "sesame")
	c := harness.Start(t, uniformFleet("n", 1, 1))
	c.MustApply(fmt.Sprintf("{kind: Secret, name: images, registry: {server: %q, username: me, password: sesame}}", registry.Host))
	failure := func(args ...string) string {
		return c.Await(c.Submit(append(args, "--", "true")...), model.Failed).Reason.Message
	}
	assert.Regexp(t, "cannot pull .*auth", failure("--image", registry.Image))
	assert.Contains(t, failure("--image", another.Image, "--pull-secret", "images"), "is for the registry "+registry.Host)
	c.Refused("only for pulling images", "submit", "--secret", "TOKEN=images", "--", "true")
	c.ApplyRefused("a password is required", fmt.Sprintf("{kind: Secret, name: images, registry: {server: %q, username: me}}", another.Host))

	c.MustApply("{kind: Secret, name: hf, value: hers}")
	assert.Contains(t, c.Must("run", "--image", registry.Image, "--pull-secret", "images", "--secret", "TOKEN=hf", "--", "sh", "-c", "echo has $TOKEN"), "has hers")
	assert.NotContains(t, c.Must("get", "secrets", "-o", "json"), "sesame")
	assert.Empty(t, filesHolding(t, c.Dir, "sesame"))
}
