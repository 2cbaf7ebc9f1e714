package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/dockertest"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

// withOwnAgent is a cluster whose only node, n, has an agent in a process of its own.
type withOwnAgent struct {
	*harness.Cluster
	config, dataDir string
	agent           *harness.Process
	t               *testing.T
}

// startWithOwnAgent takes the tasks section of the agent's config.
func startWithOwnAgent(t *testing.T, tasks string) *withOwnAgent {
	c := &withOwnAgent{Cluster: harness.Start(t, "{kind: Fleet, name: main, nodes: []}"), dataDir: harness.ScratchDir(t), t: t}
	c.config = harness.WriteFile(t, "agent.yaml", readFile(t, filepath.Join(c.Dir, "agent.yaml"))+"\ntasks: "+tasks+"\n")
	c.startAgent()
	return c
}

func (c *withOwnAgent) startAgent() {
	c.agent = harness.Spawn(c.t, "agent", "--config", c.config, "--data-dir", c.dataDir, "--name", "n")
	c.agent.AwaitOutput("joined the cluster")
}

func (c *withOwnAgent) condition() model.Condition {
	node, err := c.Client.Node(c.t.Context(), "n")
	require.NoError(c.t, err)
	return node.Condition
}

// inContainer are the fields of a job that runs in the image, with the workdir at its own path.
func inContainer(image string, work *harness.Workdir) string {
	return fmt.Sprintf("image: %s\ncontainer: {pull: never}\nmounts: [{source: %q, target: %[2]q}]", image, work.Path)
}

func submitScript(t *testing.T, c *harness.Cluster, work *harness.Workdir, script string, fields ...string) string {
	t.Helper()
	file := fmt.Sprintf("workdir: %q\ncommand: [sh, -c, %q]\n%s\n", work.Path, work.Job(script).Command[2], strings.Join(fields, "\n"))
	return c.Submit("-f", harness.WriteFile(t, "job.yaml", file))
}

func TestTheContainerExampleAndAGangInContainers(t *testing.T) {
	t.Parallel()
	image := dockertest.Image(t)
	c, work := harness.Start(t, uniformFleet("n", 3, 1)), harness.NewWorkdir(t)
	example := readFile(t, "../examples/container.yaml")
	require.Equal(t, 1, strings.Count(example, "image: busybox:1.37\n"))
	example = strings.Replace(example, "busybox:1.37", image, 1)
	assert.Equal(t, "user 1000 has 512 MiB of shared memory\n/data/passwd", c.Must("run", "-f", harness.WriteFile(t, "job.yaml", example)))

	// Rank 0 hears each of the others say its rank, and answers.
	const script = `if [ $RANK = 0 ]; then exec nc -ll -p $MASTER_PORT -e sh -c 'read rank; echo hello $rank'; fi
		until nc $MASTER_ADDR $MASTER_PORT -e sh -c 'echo $RANK; read answer; echo $answer >met.$RANK'; do sleep 0.05; done
		await never`
	id := submitGang(t, c, work, script, inContainer(image, work), "resources: {gpus: 1}")
	for _, rank := range []string{"1", "2"} {
		work.Await("met." + rank)
		assert.Equal(t, []string{"hello", rank}, work.Words("met."+rank))
	}
	c.Must("cancel", id)
	c.Await(id, model.Cancelled)
	api := dockertest.Connect(t)
	harness.Eventually(t, "the containers are removed", func() bool { return len(dockertest.Containers(t, api, image)) == 0 })
}

func (c *withOwnAgent) runOutOfMemory(work *harness.Workdir, fields string) {
	id := submitScript(c.t, c.Cluster, work, "dd if=/dev/zero of=/dev/null bs=200M count=1", fields, "resources: {memory: 48MiB}")
	reason := c.Await(id, model.Failed).Reason
	assert.Equal(c.t, model.ReasonOutOfMemory, reason.Code)
	assert.Contains(c.t, reason.Message, "it may use 48MiB")
}

func TestAContainerRunsOutOfMemory(t *testing.T) {
	t.Parallel()
	image, work := dockertest.Image(t), harness.NewWorkdir(t)
	startWithOwnAgent(t, "{}").runOutOfMemory(work, inContainer(image, work))
}

func TestAProcessRunsOutOfMemory(t *testing.T) {
	t.Parallel()
	c := startWithOwnAgent(t, "{}")
	if why := c.condition().NoLimits; why != "" {
		t.Skip("this host allows no limits: " + why)
	}
	c.runOutOfMemory(harness.NewWorkdir(t), "")
}

func TestContainersOutliveTheirAgentAndSeeNothingOfIt(t *testing.T) {
	t.Parallel()
	api, image := dockertest.Connect(t), dockertest.Image(t)
	c, work := startWithOwnAgent(t, "{}"), harness.NewWorkdir(t)
	const small = "resources: {cpus: 0.25}"
	ends := submitScript(t, c.Cluster, work, "echo before; await go; seq 3; exit 9", inContainer(image, work), small)
	goesOn := submitScript(t, c.Cluster, work, "await never", inContainer(image, work), small)
	c.Await(ends, model.Running)
	c.Await(goesOn, model.Running)
	c.agent.Kill()
	work.Touch("go")
	harness.Eventually(t, "one container is left", func() bool { return len(dockertest.Containers(t, api, image)) == 1 })
	c.startAgent()
	assert.Equal(t, new(9), c.Await(ends, model.Failed).ExitCode)
	assert.Equal(t, "before\n1\n2\n3", c.Must("logs", ends))
	assert.Equal(t, model.Running, c.Job(goesOn).State)
	c.Must("cancel", goesOn)
	assert.Len(t, c.Await(goesOn, model.Cancelled).Attempts, 1)

	mounts := fmt.Sprintf("image: %s\nmounts: [{source: %q, target: /config}, {source: %q, target: /data}]", image, filepath.Dir(c.config), filepath.Dir(c.dataDir))
	id := submitScript(t, c.Cluster, work, `cat /config/agent.yaml; ls /data/data; echo $PATH $HOME $USER; ls /proc/$$/fd | xargs`, mounts)
	c.Await(id, model.Succeeded)
	assert.Regexp(t, `^/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin /\n0 1 2( 3)?( 4)?$`, c.Must("logs", id))
}

func TestANodeTakesContainersOnlyWhileItsEngineAnswers(t *testing.T) {
	t.Parallel()
	api, image, engine := dockertest.Connect(t), dockertest.Image(t), dockertest.NewProxy(t)
	engine.Hang()
	c, work := startWithOwnAgent(t, fmt.Sprintf("{containers: {engine: %q}}", engine.Address)), harness.NewWorkdir(t)
	assert.Contains(t, c.condition().NoContainers, "it does not answer")
	id := submitScript(t, c.Cluster, work, "await never", inContainer(image, work), "resources: {cpus: 0.25}")
	assert.Equal(t, "plain", c.Must("run", "--", "echo", "plain"))
	assert.Empty(t, c.Job(id).Attempts)
	engine.Up()
	c.Await(id, model.Running)

	if os.Geteuid() != 0 {
		return
	}
	// Root can end the container without its engine, which is left with a stray.
	engine.Down()
	c.Must("cancel", id)
	harness.Eventually(t, "the node says so", func() bool { return strings.Contains(c.condition().NoContainers, "it is not running") })
	c.Await(id, model.Cancelled)
	require.Len(t, dockertest.Containers(t, api, image), 1)
	engine.Up()
	harness.Eventually(t, "the stray is removed", func() bool { return len(dockertest.Containers(t, api, image)) == 0 })
}
