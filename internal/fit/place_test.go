package fit

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// requireChoice checks best fit's choice too, which shows that the case tells the two apart.
func (c *testCluster) requireChoice(r *model.Resources, want, byBestFit string) {
	c.t.Helper()
	where := func(slot *cluster.Slot) string { return fmt.Sprint(slot.Node, slot.GPUs) }
	require.Equal(c.t, byBestFit, where(c.choose(nil, r)), "by best fit")
	require.Equal(c.t, want, where(c.choose(c.Census, r)))
}

func TestAShareLeavesWhatOthersCanUse(t *testing.T) {
	c := newCluster(t)
	c.join("n", 1, "T4", 2, 64)
	c.teach(40, ask(400, 1))
	c.put(ask(600, 1), "n0", 0)
	c.put(ask(300, 1), "n0", 1)
	c.requireChoice(ask(300, 1), "n0[1]", "n0[0]")
}

func TestTheChoiceFollowsADriftingMix(t *testing.T) {
	c := newCluster(t)
	c.join("n", 1, "T4", 2, 64)
	c.join("spare", 1, "T4", 0, 64)
	c.put(ask(600, 1), "n0", 0)
	c.put(ask(300, 1), "n0", 1)
	c.teach(5000, ask(400, 1))
	c.put(ask(0, 1), "spare0")
	c.requireChoice(ask(300, 1), "n0[1]", "n0[0]")

	// Fewer jobs ask for 0.7, but they are the recent ones.
	c.teach(3000, ask(700, 1))
	c.put(ask(0, 1), "spare0")
	c.requireChoice(ask(300, 1), "n0[0]", "n0[0]")
}

func TestCPUsAreLeftForIdleGPUs(t *testing.T) {
	c := newCluster(t)
	c.join("lean", 1, "T4", 4, 32)
	c.join("rich", 1, "T4", 8, 128)
	c.teach(40, ask(1000, 8))
	c.put(ask(1000, 8), "lean0", 0)
	c.put(ask(1000, 8), "rich0", 0)
	c.requireChoice(ask(0, 24), "rich0[]", "lean0[]")
	c.requireChoice(ask(1000, 24), "rich0[1]", "lean0[1]")
}

func TestAScarceModelIsLeftForThoseWhoNeedIt(t *testing.T) {
	c := newCluster(t)
	c.join("scarce", 1, "T4", 2, 64)
	c.join("common", 4, "A100", 8, 64)
	c.teach(20, ask(1000, 1), ask(1000, 1, "T4"))
	c.put(ask(1000, 1, "T4"), "scarce0", 0)
	c.requireChoice(ask(1000, 1), "common0[0]", "scarce0[1]")
}

func TestRequestsThatNoNodeSuitsChangeNothing(t *testing.T) {
	c := newCluster(t)
	c.join("n", 1, "T4", 2, 64)
	c.teach(40, ask(400, 1), ask(700, 1000), ask(700, 1, "B200"))
	c.put(ask(600, 1), "n0", 0)
	c.put(ask(300, 1), "n0", 1)
	c.requireChoice(ask(300, 1), "n0[1]", "n0[0]")
}

func TestAThirdInMiBFillsItsCard(t *testing.T) {
	c, third := newCluster(t), &model.Resources{GPUMemory: 8000}
	c.join("n", 1, "T4", 2, 64)
	c.teach(40, third)
	c.put(third, "n0", 1)
	c.put(third, "n0", 1)
	c.requireChoice(third, "n0[1]", "n0[1]")
}

// nearlyOutOfCPUs has a node on which the next task would strand GPUs, and an empty one.
func nearlyOutOfCPUs(t *testing.T) *testCluster {
	c := newCluster(t)
	c.join("n", 2, "T4", 4, 32)
	c.teach(20, ask(1000, 2), ask(500, 1))
	c.put(ask(1000, 16), "n0", 0)
	return c
}

func TestAnEmptyNodeIsUsedRatherThanStrandGPUs(t *testing.T) {
	nearlyOutOfCPUs(t).requireChoice(ask(1000, 16), "n1[0]", "n0[1]")
}

func TestAnEmptyManagedNodeIsTheLastResort(t *testing.T) {
	c := nearlyOutOfCPUs(t)
	c.Pools[model.DefaultPool].Spec.Type = model.ManagedPool
	c.requireChoice(ask(1000, 16), "n0[1]", "n0[1]")
	c.requireChoice(ask(1000, 17), "n1[0]", "n1[0]")
}

func TestANodeIsKeptWholeRatherThanGainLittle(t *testing.T) {
	c := newCluster(t)
	c.join("n", 2, "T4", 2, 64)
	c.teach(40, ask(500, 8))
	c.put(ask(1000, 48), "n1", 0)
	// On n1, 0.05 CPUs more leave a few thousandths of the idle card without CPUs. On n0 they cost nothing.
	c.requireChoice(&model.Resources{CPUs: new(model.Milli(50))}, "n1[]", "n1[]")
}

func TestWhereTasksLeaveANearlyIdleNodeIsLeftToEmpty(t *testing.T) {
	for tasksLeave, want := range map[bool]string{false: "n1[0]", true: "n0[7]"} {
		c := newCluster(t)
		c.join("n", 2, "T4", 8, 64)
		c.put(ask(7000, 1), "n0", 0, 1, 2, 3, 4, 5, 6)
		c.put(ask(600, 1), "n1", 0)
		c.put(ask(500, 1), "n0", 7)
		for range 100 {
			c.teach(1, ask(400, 1), ask(500, 1), ask(8000, 1))
			if j := c.put(ask(0, 0), "n0"); tasksLeave {
				c.end(j)
			}
		}
		c.requireChoice(ask(400, 1), want, "n1[0]")
	}
}

func TestWhereTasksLeaveTheOnlyNodeForLargeJobsIsLeftToEmpty(t *testing.T) {
	c := newCluster(t)
	c.join("large", 1, "T4", 8, 128)
	c.join("usual", 1, "T4", 8, 64)
	c.put(ask(2000, 1), "large0", 0, 1)
	c.put(ask(1000, 1), "usual0", 0)
	for range 100 {
		c.teach(1, ask(1000, 1), ask(8000, 100))
		c.end(c.put(ask(0, 0), "usual0"))
	}
	c.requireChoice(ask(1000, 1), "usual0[1]", "large0[2]")
}

// churn places random requests and ends random tasks, and calls check before each start.
func (c *testCluster) churn(steps int, shares bool, check func(r *model.Resources, chosen *cluster.Slot)) {
	random := rand.New(rand.NewPCG(3, 4))
	var running []*cluster.Job
	for range steps {
		r := randomRequest(random, shares)
		dryRun := c.choose(c.Census, r)
		j := c.submit(r)
		slot := c.choose(c.Census, r)
		require.Equal(c.t, dryRun, slot, "submitting a job changed where it goes")
		if check(r, slot); slot != nil {
			running = append(running, c.start(j, slot))
			continue
		}
		for range min(8, len(running)) {
			at := random.IntN(len(running))
			c.end(running[at])
			running[at], running = running[len(running)-1], running[:len(running)-1]
		}
	}
	require.NoError(c.t, c.Check(c.Now))
}

func TestWholeGPUsOnLikeNodesGetTheBestFit(t *testing.T) {
	c := newCluster(t)
	c.join("n", 20, "T4", 8, 64)
	c.churn(1000, false, func(r *model.Resources, chosen *cluster.Slot) { require.Equal(t, c.choose(nil, r), chosen) })
	require.NotNil(t, c.Census)
}

func TestAStoredCensusChoosesAsOneInUse(t *testing.T) {
	c, differed := newCluster(t), 0
	c.join("a", 6, "A100", 8, 64)
	c.join("t", 6, "T4", 4, 48)
	c.churn(600, true, func(r *model.Resources, chosen *cluster.Slot) {
		stored, err := json.Marshal(c.Census)
		require.NoError(t, err)
		var restored *cluster.Census
		require.NoError(t, json.Unmarshal(stored, &restored))
		require.Equal(t, chosen, c.choose(restored, r))

		bestFit := c.choose(nil, r)
		require.Equal(t, bestFit == nil, chosen == nil, "a job that fits is placed")
		if chosen != nil && chosen.Node != bestFit.Node {
			differed++
		}
	})
	require.Greater(t, differed, 50)
}

func TestTheOnlyNodeThatFitsIsFoundAmongMany(t *testing.T) {
	c := newCluster(t)
	c.join("n", 4*candidateBudget, "T4", 1, 8)
	last := 4*candidateBudget - 1
	for i := range last {
		c.put(ask(500, 8), fmt.Sprint("n", i), 0)
	}
	c.put(ask(500, 1), fmt.Sprint("n", last), 0)
	require.Equal(t, fmt.Sprint("n", last), c.choose(c.Census, ask(500, 1)).Node)
}

func TestCachesAreBounded(t *testing.T) {
	c := newCluster(t)
	c.join("n", 1, "T4", 1, 8)
	c.teach(40, ask(500, 1))
	c.put(ask(500, 1), "n0", 0)
	f, room := forecastOf(c.Census), cluster.EmptyRoom(&c.Groups[0].Hardware)
	for i := range mostCached / 8 {
		q := f.quoter(Match{Group: c.Groups[0], Need: cluster.Need{Memory: model.Size(i % 1000)}})
		room.Memory--
		q.quote(&room)
	}
	w := f.worthOn(c.Groups[0])
	require.LessOrEqual(t, len(w.rooms), mostCached/roomSize)
	require.LessOrEqual(t, len(w.needs), mostNeeds)
}
