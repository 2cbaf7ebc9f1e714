package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/dockertest"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

// No machine has a name for these ids.
const mappedUser = "{kind: User, name: alice, role: submitter, uid: 3900001, gid: 3900002}"

// allowing is the cluster as a user sees it through a further intake, whose server.yaml has this in place of dev's allow.
func allowing(t *testing.T, c *harness.Cluster, user, allow string) *harness.Cluster {
	config := readFile(t, filepath.Join(c.Dir, "server.yaml"))
	devs := regexp.MustCompile(`(?m)^allow:\n(?: .*\n)+`)
	require.Regexp(t, devs, config)
	intake := harness.Spawn(t, "serve", "intake", "--config", harness.WriteFile(t, "server.yaml", devs.ReplaceAllString(config, allow+"\n")))
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`)
	harness.Eventually(t, "intake listens", func() bool { return address.MatchString(intake.Output()) })
	theirs := c.As(user)
	theirs.Context.URL = "http://" + address.FindString(intake.Output())
	theirs.ContextFile = harness.WriteFile(t, "context.json", fmt.Sprintf(`{"url": %q, "token": %q}`, theirs.Context.URL, theirs.Context.Token))
	theirs.Client = client.New(theirs.Context)
	return theirs
}

func TestEachPrivilegeIsOffUntilTheOperatorAllowsIt(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, "{kind: Fleet, name: main, nodes: []}")
	c.MustApply(mappedUser + "\n---\n{kind: User, name: bob, role: admin}\n---\n{kind: User, name: wheel, role: submitter, uid: 5, gid: 0}")
	cases := []struct{ user, allow, fields, refusal string }{
		{"alice", "processes", "command: [x]", "does not allow plain processes"},
		{"alice", "host_mounts", "image: i, mounts: [{source: /a, target: /b}]", "does not allow mounts"},
		{"alice", "privileged", "image: i, container: {privileged: true}", "does not allow privileged containers"},
		{"alice", "root", "image: i, container: {user: root}", "does not let them choose another user"},
		{"alice", "root", "image: i, container: {user: '3900001:0'}", "does not let them choose another user"},
		{"bob", "root", "image: i", "bob has no uid and gid"},
		{"wheel", "root", "image: i", "does not allow root"},
	}
	views := map[[2]string]*harness.Cluster{}
	view := func(user, allow string) *harness.Cluster {
		if key := [2]string{user, allow}; views[key] == nil {
			views[key] = allowing(t, c, user, allow)
		}
		return views[[2]string{user, allow}]
	}
	for i, each := range cases {
		strict, job := view(each.user, ""), harness.WriteFile(t, "job.yaml", "{"+each.fields+"}")
		strict.Refused(each.refusal, "submit", "-f", job)
		strict.Refused("allow."+each.allow, "submit", "--dry-run", "-f", job)
		strict.ApplyRefused(each.refusal, "{kind: Service, name: s, "+each.fields+"}")
		strict.MustApply(fmt.Sprintf("{kind: JobDefinition, name: d%d, %s}", i, each.fields))
		strict.Refused(each.refusal, "submit", "--definition", fmt.Sprint("d", i))
		view(each.user, "allow: {"+each.allow+": true}").Submit("-f", job)
	}

	alice := view("alice", "")
	spec := alice.Job(alice.Submit("-f", harness.WriteFile(t, "job.yaml", "{image: i, container: {user: '3900001'}}"))).Spec
	assert.Equal(t, &model.UnixID{UID: 3900001, GID: 3900002}, spec.RunAs)
	assert.Empty(t, spec.Container.User)
	c.As("alice").Refused("not the uid and gid of alice", "submit", "-f", harness.WriteFile(t, "job.yaml", "{image: i, run_as: {uid: 0, gid: 0}}"))
}

func TestAContainerRunsAsItsUser(t *testing.T) {
	t.Parallel()
	image, c := dockertest.Image(t), harness.Start(t, uniformFleet("n", 1, 1))
	c.MustApply(mappedUser)
	const script = "id -u; id -g; grep -e NoNewPrivs -e CapEff /proc/self/status"
	assert.Regexp(t, `^3900001\n3900002\nCapEff:\s0+\nNoNewPrivs:\s1$`, c.As("alice").Must("run", "--image", image, "--", "sh", "-c", script))
}

func TestAProcessRunsAsItsUser(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, uniformFleet("n", 1, 1))
	c.MustApply(mappedUser)
	alice := c.As("alice")
	failure := func(args ...string) string { return alice.Await(alice.Submit(args...), model.Failed).Reason.Message }
	if os.Geteuid() != 0 {
		assert.Contains(t, failure("--", "true"), "not as root")
		return
	}
	const home = "/tmp/berth-home-3900001"
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(home)) })
	const script = `echo $(id -u) $(id -G) $HOME $USER $PWD >/dev/stdout; touch mine; ! cat "$1" 2>/dev/null`
	const identity = "3900001 3900002 " + home + " 3900001 " + home
	agentFile := filepath.Join(c.Dir, "agent.yaml")
	assert.Equal(t, identity, alice.Must("run", "--", "sh", "-c", script, "sh", agentFile))
	assert.Equal(t, identity+"\nmine\nNoNewPrivs:\t1",
		alice.Must("run", "--mount", home+":/mnt", "--", "sh", "-c", script+" && ls /mnt && grep NoNewPrivs /proc/self/status", "sh", agentFile))

	// Anyone may read the inner directory, but only root may enter the outer.
	inner := filepath.Join(t.TempDir(), "closed", "open")
	require.NoError(t, os.MkdirAll(inner, 0o755))
	require.NoError(t, os.Chmod(filepath.Dir(inner), 0o700))
	assert.Contains(t, failure("--mount", inner+":/mnt", "--", "true"), "permission denied")
	assert.Regexp(t, "cannot use the workdir .*permission denied", failure("--workdir", inner, "--", "true"))
	assert.Equal(t, "0", c.Must("run", "--", "id", "-u"), "the supervisor has kept its own rights")
}
