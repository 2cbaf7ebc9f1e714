package test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

// rendezvousName, as the name of this program, makes it one rank of a gang.
const rendezvousName = "rendezvous"

func init() {
	if filepath.Base(os.Args[0]) != rendezvousName {
		return
	}
	if err := rendezvous(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// rendezvous meets as env:// does. Rank 0 prints the job and rank of each that calls.
func rendezvous() error {
	address := net.JoinHostPort(os.Getenv("MASTER_ADDR"), os.Getenv("MASTER_PORT"))
	if rank := os.Getenv("RANK"); rank != "0" {
		for deadline := time.Now().Add(harness.Patience); ; time.Sleep(10 * time.Millisecond) {
			if conn, err := net.Dial("tcp", address); err == nil {
				_, err = fmt.Fprintf(conn, "%s/%s\n", os.Getenv("BERTH_JOB_ID"), rank)
				return err
			} else if time.Now().After(deadline) {
				return err
			}
		}
	}
	size, err := strconv.Atoi(os.Getenv("WORLD_SIZE"))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	for range size - 1 {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		if _, err := io.Copy(os.Stdout, conn); err != nil {
			return err
		}
	}
	return nil
}

// submitGang submits a script for three nodes, with any further fields of a job.
func submitGang(t *testing.T, c *harness.Cluster, work *harness.Workdir, script string, fields ...string) string {
	t.Helper()
	file := fmt.Sprintf("count: 3\nworkdir: %q\ncommand: [sh, -c, %q]\n%s\n", work.Path, work.Job(script).Command[2], strings.Join(fields, "\n"))
	return c.Submit("-f", harness.WriteFile(t, "gang.yaml", file))
}

func taskExitCodes(attempt model.Attempt) (codes []int) {
	for _, task := range attempt.Tasks {
		if task.ExitCode != nil {
			codes = append(codes, *task.ExitCode)
		}
	}
	return codes
}

func TestTwoGangsAtOnceEachMeetOnAPortOfTheirOwn(t *testing.T) {
	t.Parallel()
	c, work := harness.Start(t, uniformFleet("n", 3, 2)), harness.NewWorkdir(t)
	self, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, os.Symlink(self, filepath.Join(work.Path, rendezvousName)))
	// Neither binds its port until both have one.
	const script = `echo $MASTER_ADDR:$MASTER_PORT > at.$BERTH_JOB_ID.$RANK; await go; ./rendezvous > met.$BERTH_JOB_ID.$RANK`
	gangs := []string{submitGang(t, c, work, script), submitGang(t, c, work, script)}
	for _, id := range gangs {
		main := work.Await("at." + id + ".0")
		assert.Regexp(t, `^127\.0\.0\.1:\d{5}$`, main)
		assert.Equal(t, []string{main, main}, []string{work.Await("at." + id + ".1"), work.Await("at." + id + ".2")})
	}
	require.NotEqual(t, work.Await("at."+gangs[0]+".0"), work.Await("at."+gangs[1]+".0"))

	work.Touch("go")
	for _, id := range gangs {
		c.Await(id, model.Succeeded)
		assert.ElementsMatch(t, []string{id + "/1", id + "/2"}, work.Words("met."+id+".0"))
	}
}

func TestOneFailingTaskStopsItsGangWhichIsRetriedWhole(t *testing.T) {
	t.Parallel()
	c, work := harness.Start(t, uniformFleet("n", 3, 1)), harness.NewWorkdir(t)
	const script = `echo $RANK >> ran.$BERTH_ATTEMPT; touch up.$RANK
		if [ $BERTH_ATTEMPT = 2 ]; then exit 0; elif [ $RANK = 1 ]; then await up.0; await up.2; exit 7; else await never; fi`
	job := c.Await(submitGang(t, c, work, script, "retry: {attempts: 2}"), model.Succeeded)
	require.Len(t, job.Attempts, 2)
	failed := job.Attempts[0]
	assert.Equal(t, model.OutcomeFailed, failed.Outcome)
	assert.Equal(t, "rank 1 on "+failed.Tasks[1].Node+" exited with code 7", failed.Reason.Message)
	assert.Equal(t, []int{143, 7, 143}, taskExitCodes(failed))
	assert.Equal(t, []int{0, 0, 0}, taskExitCodes(job.Attempts[1]))
	for _, file := range []string{"ran.1", "ran.2"} {
		assert.ElementsMatch(t, []string{"0", "1", "2"}, work.Words(file))
	}
}

func TestTheMainNodeAloneDecides(t *testing.T) {
	t.Parallel()
	c, work := harness.Start(t, uniformFleet("n", 3, 1)), harness.NewWorkdir(t)
	id := submitGang(t, c, work, `case $RANK in 0) await finish;; 1) exit 7;; 2) await never;; esac`, "main_node_decides: true")
	var job model.Job
	harness.Eventually(t, "all have started, and a worker has failed", func() bool {
		job = c.Job(id)
		return len(job.Attempts) > 0 && job.Attempts[0].StartedAt != nil && job.Attempts[0].Tasks[1].ExitCode != nil
	})
	assert.Equal(t, model.Running, job.State)

	work.Touch("finish")
	job = c.Await(id, model.Succeeded)
	require.Len(t, job.Attempts, 1)
	assert.Equal(t, []int{0, 7, 143}, taskExitCodes(job.Attempts[0]))
	assert.Equal(t, new(0), job.ExitCode)
	assert.Zero(t, c.Run("", "wait", id).Status)
}

func TestAGangWhoseMainTaskCannotStartRunsNowhere(t *testing.T) {
	t.Parallel()
	c, work := harness.Start(t, uniformFleet("n", 3, 1)), harness.NewWorkdir(t)
	missing := fmt.Sprintf("mounts: [{source: %q, target: %q}]", filepath.Join(work.Path, "none"), work.Path)
	job := c.Await(submitGang(t, c, work, "echo $RANK >> ran", missing), model.Failed)
	assert.Equal(t, model.ReasonStartFailed, job.Reason.Code)
	assert.Regexp(t, "^rank 0 on .* could not start: .*mount", job.Reason.Message)
	assert.Empty(t, work.Words("ran"))
}

func TestAnAgentDescribesItsMachineAndChangesItsAddress(t *testing.T) {
	t.Parallel()
	c, work := harness.Start(t, "{kind: Fleet, name: main, nodes: []}"), harness.NewWorkdir(t)
	c.MustApply("{kind: Pool, name: lab}\n---\n{kind: Queue, name: default, pools: [lab]}")
	agentArgs := []string{"agent", "--config", filepath.Join(c.Dir, "agent.yaml"), "--data-dir", harness.ScratchDir(t)}
	join := func(flags ...string) (*harness.Process, model.Node) {
		flags = append(flags, "--pool", "lab", "--zone", "b", "--instance-type", "dgx", "--label", "disk=nvme", "--label", "note=a,b=c")
		agent := harness.Spawn(t, append(agentArgs, flags...)...)
		agent.AwaitOutput("joined the cluster")
		node, err := c.Client.Node(t.Context(), c.Must("nodes", "-q"))
		require.NoError(t, err)
		return agent, node
	}

	agent, node := join()
	assert.Equal(t, []string{"127.0.0.1", "lab", "b", "dgx"}, []string{node.Address, node.Pool, node.Zone, node.InstanceType})
	assert.Equal(t, model.Labels{"disk": "nvme", "note": "a,b=c"}, node.Labels)
	id := c.Submit(work.Args("await finish")...)
	c.Await(id, model.Running)
	agent.Stop()
	_, node = join("--address", "localhost")
	assert.Equal(t, "localhost", node.Address)
	work.Touch("finish")
	assert.Len(t, c.Await(id, model.Succeeded).Attempts, 1)
	assert.Equal(t, "localhost", c.Must("run", "--", "printenv", "MASTER_ADDR"))

	for cause, flags := range map[string][]string{
		"--zone describes this machine":     {"--fleet", "../examples/fleet.yaml", "--zone", "b"},
		`--address: "localhost:80" is not`:  {"--fleet", "../examples/fleet.yaml", "--address", "localhost:80"},
		`--label: "disk" is not KEY=VALUE`:  {"--label", "disk"},
		`--label: "disk" is given twice`:    {"--label", "disk=a", "--label", "disk=b"},
		`--label: "a b" is not a valid key`: {"--label", "a b=c"},
		`--pool: "a b" is not a valid name`: {"--pool", "a b"},
	} {
		result := c.Run("", append(agentArgs, flags...)...)
		assert.Equal(t, 2, result.Status, cause)
		assert.Contains(t, result.Stderr, cause)
	}
}

func startOnExampleFleet(t *testing.T) *harness.Cluster {
	t.Helper()
	fleet, err := os.ReadFile("../examples/fleet.yaml")
	require.NoError(t, err)
	return harness.Start(t, string(fleet))
}

func TestTheGangExample(t *testing.T) {
	t.Parallel()
	c := startOnExampleFleet(t)
	job := c.Await(c.Submit("-f", "../examples/gang.yaml"), model.Succeeded)
	assert.Len(t, job.Attempts, 2)
	assert.Regexp(t, `attempt 2: node 0 of 2, with 8 GPUs, meets at 127\.0\.0\.1:\d{5}`, c.Must("logs", job.ID))
}

func TestTheMountsExample(t *testing.T) {
	t.Parallel()
	probe := []string{"--mount", "true"}
	if os.Geteuid() != 0 {
		probe = append([]string{"--map-root-user"}, probe...)
	}
	if output, err := exec.CommandContext(t.Context(), "unshare", probe...).CombinedOutput(); errors.As(err, new(*exec.ExitError)) {
		t.Skipf("this system allows no mount namespace: %s", output)
	}
	assert.Equal(t, "/mnt/passwd\n/mnt is read-only", startOnExampleFleet(t).Must("run", "-f", "../examples/mounts.yaml"))
	assert.NoFileExists(t, "/mnt/passwd")
}
