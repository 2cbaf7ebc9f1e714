//go:build linux

package nodeagent

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
)

func TestTorchVariables(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	job := uint64(0)
	run := func(rank int, task nodelink.Task) (env []string, port int) {
		job++
		task.ID, task.Command = taskID(job), []string{"env"}
		task.ID.Rank = rank
		r.place(task)
		port = r.ended(job).Port
		return strings.Split(string(r.askOf(task.ID, 0, 0).Data), "\n"), port
	}

	env, port := run(0, nodelink.Task{Nodes: 1})
	assert.Positive(t, port)
	assert.Subset(t, env, []string{
		"MASTER_ADDR=127.0.0.1", fmt.Sprint("MASTER_PORT=", port), "NNODES=1", "NODE_RANK=0", "NPROC_PER_NODE=1",
		"PET_MASTER_ADDR=127.0.0.1", fmt.Sprint("PET_MASTER_PORT=", port), "PET_NNODES=1", "PET_NODE_RANK=0", "PET_NPROC_PER_NODE=1",
	})
	assert.NotRegexp(t, `(?m)^(RANK|LOCAL_RANK|WORLD_SIZE)=`, strings.Join(env, "\n"))

	env, port = run(2, nodelink.Task{Nodes: 3, MainAddress: "::1", MainPort: 12345, Slot: cluster.Slot{GPUs: []int{1, 3}}})
	assert.Zero(t, port)
	assert.Subset(t, env, []string{
		"MASTER_ADDR=::1", "MASTER_PORT=12345", "NNODES=3", "NODE_RANK=2", "NPROC_PER_NODE=2", "RANK=2", "WORLD_SIZE=3",
		"PET_MASTER_ADDR=[::1]", "PET_MASTER_PORT=12345", "PET_NNODES=3", "PET_NODE_RANK=2", "PET_NPROC_PER_NODE=2",
	})

	own := map[string]string{"MASTER_PORT": "29500", "PET_NPROC_PER_NODE": "4", "WORLD_SIZE": "8", "NNODES": "2", "PET_NNODES": "1:2"}
	for rank := range 2 {
		env, port = run(rank, nodelink.Task{Nodes: 2, Env: own})
		assert.Zero(t, port)
		assert.Subset(t, env, []string{
			"MASTER_PORT=29500", "PET_MASTER_PORT=29500", "NPROC_PER_NODE=4", "PET_NPROC_PER_NODE=4", "WORLD_SIZE=8", "NNODES=2", "PET_NNODES=1:2",
		})
	}
}

func TestThePortIsReportedByTheNextAgent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stop := r.startAgent()
	r.with(func() { r.deaf = true })
	r.place(r.script(1, "echo $MASTER_PORT > port; await go"))
	port := r.started(1).Port
	assert.Equal(t, fmt.Sprintln(port), r.read("port"))

	stop()
	r.with(func() { clear(r.starts) })
	stop = r.startAgent()
	assert.Equal(t, port, r.started(1).Port)

	stop()
	r.touch("go")
	r.supervisorExits()
	r.startAgent()
	assert.Equal(t, port, r.ended(1).Port)
}
