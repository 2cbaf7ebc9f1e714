package test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/events"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

func makeToken(t *testing.T, c *harness.Cluster, args ...string) (token client.IssuedToken) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(c.Must(append([]string{"token"}, append(args, "-o", "json")...)...)), &token))
	return token
}

func tokenOf(t *testing.T, c *harness.Cluster) model.Token {
	t.Helper()
	me, err := c.Client.Whoami(t.Context())
	require.NoError(t, err)
	return me.Token
}

// stored reports whether any file in a directory holds a text.
func stored(t *testing.T, dir, text string) (found bool) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		found = found || bytes.Contains(data, []byte(text))
		return err
	}))
	return found
}

func TestATokenIsKeptHashedAndOpensOnlyWhatItsKindDoes(t *testing.T) {
	t.Parallel()
	c := startTeam(t, nodelessFleet)
	api, revoked := makeToken(t, c, "create", "--user", "ann"), makeToken(t, c, "create", "--user", "ann")
	password, join := makeToken(t, c, "nats", "--user", "ann"), makeToken(t, c, "join")
	c.Must("token", "revoke", revoked.Secret)
	assert.Equal(t, "dev", harness.Data[events.TokenChange](t, c.AwaitEvents(events.AuditStream, events.TokenRevoked, 1)[0]).Actor)
	shown := c.Must("token", "list", "--all", "-o", "json") + c.Must("events", "-o", "json")

	c.Kill()
	for _, token := range []client.IssuedToken{api, revoked, password, join} {
		hash := cluster.SecretHash(token.Secret)
		assert.True(t, stored(t, c.Dir, hash), "the search would not find a secret either")
		assert.False(t, stored(t, c.Dir, token.Secret))
		assert.Contains(t, shown, token.ID)
		assert.NotContains(t, shown+c.Output(), token.Secret)
		assert.NotContains(t, shown, hash)
	}
	c.Restart()
	whoami := c.Context.URL + "/api/v1/whoami"
	assert.Contains(t, sendAs(t, api.Secret, "GET", whoami, "").body, `"user":"ann"`)
	for _, wrong := range []string{revoked.Secret, password.Secret, join.Secret, api.ID, cluster.SecretHash(api.Secret)} {
		assert.Equal(t, http.StatusUnauthorized, sendAs(t, wrong, "GET", whoami, "").status)
	}
}

func TestUsersLookAfterOnlyTheirOwnTokens(t *testing.T) {
	t.Parallel()
	c := startTeam(t, nodelessFleet)
	ann, bob := c.As("ann", "--expires", "1h"), c.As("bob")
	assert.NotContains(t, ann.Context.NATSURL, "@", "her context has the admin's password")
	hers := tokenOf(t, ann)

	for _, args := range [][]string{{"create", "--user", "ann"}, {"nats", "--user", "ann"}, {"join"}, {"list", "--user", "ann"}, {"list", "--kind", "node"}} {
		bob.Refused("takes the role admin", append([]string{"token"}, args...)...)
	}
	bob.Refused("no such token", "token", "revoke", hers.ID)
	bob.Refused("no such token", "token", "revoke", tokenOf(t, c).ID)
	assert.Equal(t, tokenOf(t, bob).ID, bob.Must("token", "list", "-q"))
	c.Refused(`there is no user "nobody"`, "token", "create", "--user", "nobody")
	c.Refused("expires", "token", "create", "--expires", "30")

	ann.Refused("outlives it", "token", "create", "--expires", "2h")
	ann.Refused("outlives it", "token", "nats", "--expires", "never")
	second := ann.As("ann")
	assert.Equal(t, hers.ExpiresAt, tokenOf(t, second).ExpiresAt)
	second.Must("token", "revoke", hers.ID)
	ann.Refused("the token has been revoked", "whoami")
	assert.Equal(t, "ann", second.Must("whoami", "-q"))

	// The token of server.yaml can be revoked like any other.
	c.As("otto").Must("token", "revoke", tokenOf(t, c).ID)
	c.Refused("the token has been revoked", "whoami")
}

// enrol proposes a node's identity, as an agent's enrolment does.
func enrol(t *testing.T, c *harness.Cluster, join client.IssuedToken, node string) {
	t.Helper()
	conn := c.Insider()
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	identity := cluster.NewCredential(model.NodeToken, cluster.NewSecret(model.NodeToken))
	identity.Nodes = []string{node}
	proposal := &cluster.AddCredential{Request: cluster.Request{ID: identity.ID, User: cluster.ByNode(node), Credential: join.ID}, New: identity}
	require.NoError(t, (&bus.Conn{NATS: conn, JS: js}).RequestProposer().Propose(t.Context(), proposal))
}

func TestAnAdminListsAndRevokesNodeIdentities(t *testing.T) {
	t.Parallel()
	c := startTeam(t, nodelessFleet)
	join := makeToken(t, c, "join", "--node", "n-0", "--node", "n-1")
	enrol(t, c, join, "n-0")
	enrol(t, c, join, "unlisted")
	enrol(t, c, join, "n-0")
	c.AwaitEvents(events.AuditStream, events.RequestRefused, 2)
	c.Must("token", "revoke", join.ID)
	enrol(t, c, join, "n-1")
	for i, refusal := range c.AwaitEvents(events.AuditStream, events.RequestRefused, 3) {
		assert.ErrorContains(t, harness.Data[events.Refusal](t, refusal).Problems, []string{"not for a node named", "has enrolled already", "has been revoked"}[i])
	}
	identities, err := c.Client.Tokens(t.Context(), client.TokenFilter{Kind: model.NodeToken})
	require.NoError(t, err)
	require.Len(t, identities, 1)
	assert.Equal(t, []any{[]string{"n-0"}, join.ID}, []any{identities[0].Nodes, identities[0].CreatedBy})

	ann := c.As("ann")
	ann.Refused("takes the role admin", "token", "revoke", "--node", "n-0")
	ann.Refused("no such token", "token", "revoke", identities[0].ID)
	assert.Contains(t, c.Must("token", "revoke", "--node", "n-0"), "of n-0 is revoked")
	assert.Empty(t, c.Must("token", "list", "--kind", "node", "-q"))
	assert.Equal(t, identities[0].ID, c.Must("token", "list", "--kind", "node", "--all", "-q"))
	c.Refused("has no identity", "token", "revoke", "--node", "n-0")
}

// openStreams starts all that can go on for long, and returns a check that each has been ended for a reason.
func openStreams(t *testing.T, c *harness.Cluster, job string) (ended func(reason string)) {
	t.Helper()
	stream := openAs(t, c.Context.Token, "GET", c.Context.GatewayURL+"/chat/stream", "")
	require.Equal(t, http.StatusOK, stream.status)
	lines := bufio.NewReader(stream)
	_, err := lines.ReadString('\n')
	require.NoError(t, err)
	commands := []*harness.Process{c.Background("logs", "-f", job), c.Background("events", "--follow"), c.Background("wait", job)}
	commands[0].AwaitOutput("begun")
	commands[1].AwaitOutput("job.submitted")
	return func(reason string) {
		t.Helper()
		_, err := io.ReadAll(lines)
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
		for _, command := range commands {
			harness.Eventually(t, "the command has ended", command.Exited)
			assert.Contains(t, command.Output(), reason)
		}
		for _, url := range []string{c.Context.URL + "/api/v1/jobs", c.Context.GatewayURL + "/chat/"} {
			answer := sendAs(t, c.Context.Token, "GET", url, "")
			assert.Equal(t, http.StatusUnauthorized, answer.status)
			assert.Contains(t, answer.body, reason)
		}
	}
}

func TestATokenThatEndsTakesItsStreamsWithIt(t *testing.T) {
	t.Parallel()
	s := startServing(t, zoneFleet("a"))
	s.MustApply(teamUsers + "---\n" + s.spec("one", "copies: 1"))
	ann := s.As("ann")
	job := ann.Submit(s.work.Args("echo begun; await finish")...)
	s.awaitZones(1, map[string]int{"a": 1})
	s.Await(job, model.Running)
	chat := s.Context.GatewayURL + "/chat/"
	harness.Eventually(t, "the gateway has the copy", func() bool { return sendAs(t, ann.Context.Token, "POST", chat, "").status == http.StatusOK })
	untouched := ann.Background("logs", "-f", job)

	// It has to last until its streams are open, on a busy machine too.
	expired := openStreams(t, s.As("ann", "--expires", "15s"), job)

	doomed := s.As("ann")
	revoked := openStreams(t, doomed, job)
	s.Must("token", "revoke", tokenOf(t, doomed).ID)
	revoked("the token has been revoked")

	otto := s.As("otto")
	lowered := otto.Background("logs", "-f", job)
	lowered.AwaitOutput("begun")
	s.MustApply("{kind: User, name: otto, role: viewer}")
	lowered.AwaitOutput("belongs to ann")
	harness.Eventually(t, "the gateway refuses a viewer's POST", func() bool { return sendAs(t, otto.Context.Token, "POST", chat, "").status == http.StatusForbidden })
	assert.Equal(t, http.StatusOK, sendAs(t, otto.Context.Token, "GET", chat, "").status)

	expired("the token has expired")
	assert.False(t, untouched.Exited())
	assert.Equal(t, "begun\n", untouched.Output())
}
