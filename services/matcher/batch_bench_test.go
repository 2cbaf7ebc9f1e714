package matcher_test

import (
	"encoding/json"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/matcher"
)

// bench is a core with one node of 64 CPUs.
type bench struct {
	*testing.B
	state *cluster.State
	core  *matcher.Core
}

func newBench(b *testing.B) *bench {
	state := cluster.New()
	c := &bench{b, state, matcher.NewCore(state)}
	hardware := model.Hardware{InstanceType: "n", Zone: "a", Pool: model.DefaultPool, CPUs: 64 * model.One}
	c.round(&cluster.JoinNode{Spec: model.NodeSpec{Name: "n", Hardware: hardware}, Agent: "bench"})
	return c
}

func (c *bench) round(proposals ...cluster.Proposal) *cluster.Commit {
	commit, _, err := c.core.Round(c.state.Now+1, matcher.Input{Proposals: proposals})
	require.NoError(c, err)
	return commit
}

func (c *bench) submit(specs ...*model.JobSpec) *cluster.Commit {
	return c.round(&cluster.SubmitJobs{Request: cluster.Request{User: "bench", Bootstrap: model.Submitter}, Jobs: specs})
}

// finishAll lets every task succeed as soon as it is placed.
func (c *bench) finishAll() {
	for node := c.state.Nodes["n"]; len(node.Tasks) > 0; {
		proposals := []cluster.Proposal{&cluster.ReportRecorded{Round: c.state.Round}}
		for _, task := range node.Tasks {
			proposals = append(proposals, &cluster.ReportEnd{Node: "n", Task: task.ID, Started: c.state.Now, At: c.state.Now})
		}
		c.round(proposals...)
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// BenchmarkArrayMemory gives what an array of a million adds to the state and to the log, with its first 64 children placed.
func BenchmarkArrayMemory(b *testing.B) {
	for b.Loop() {
		c := newBench(b)
		before := liveHeap()
		stored, err := json.Marshal(c.submit(&model.JobSpec{Command: []string{"true"}, Array: new(model.MaxArraySize)}))
		require.NoError(b, err)
		logged := len(stored)
		b.ReportMetric(float64(liveHeap()-before)/1024, "state-KiB")
		b.ReportMetric(float64(logged)/1024, "log-KiB")
		require.Len(b, c.state.Nodes["n"].Tasks, 64)
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkDependencies submits jobs and runs them to the end. In linear time, the cost of a job does not grow with their number.
func BenchmarkDependencies(b *testing.B) {
	for _, shape := range []string{"chain", "fan-in"} {
		for _, size := range []int{10_000, 100_000} {
			specs := make([]*model.JobSpec, size+1)
			last := &model.JobSpec{Command: []string{"true"}}
			for i := range size {
				specs[i] = &model.JobSpec{Name: fmt.Sprint("step", i), Command: []string{"true"}}
				if shape == "chain" {
					specs[i].DependsOn, last.DependsOn = last.DependsOn, nil
				}
				last.DependsOn = append(last.DependsOn, model.Dependency{Job: specs[i].Name})
			}
			specs[size] = last
			b.Run(fmt.Sprint(shape, "/", size), func(b *testing.B) {
				for b.Loop() {
					c := newBench(b)
					c.submit(specs...)
					final := c.state.Job(cluster.JobNumber(uint64(size + 1)))
					require.Equal(b, model.Blocked, final.State)
					c.finishAll()
					require.Equal(b, model.Succeeded, final.State)
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size), "µs/job")
			})
		}
	}
}
