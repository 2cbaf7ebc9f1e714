//go:build linux

package nodeagent

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/runner"
)

func TestAChildOfAnArrayIsRunRecordedAndExpired(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stop := r.startAgent()
	const script = `echo $BERTH_JOB_ID ${BERTH_ARRAY_JOB_ID-no} ${BERTH_ARRAY_INDEX-no} ${BERTH_ARRAY_SIZE-no}; await go; exit 3`
	child := r.script(42, script)
	child.ID.Job, child.ArraySize = child.ID.Job.Child(0), 8
	r.place(child, r.script(43, script))
	r.started(42)
	r.started(43)

	// The end comes from the journal's file.
	stop()
	r.touch("go")
	r.supervisorExits()
	stop = r.startAgent()
	end := r.ended(42)
	assert.Equal(t, child.ID, end.Task)
	assert.Equal(t, cluster.Exit{Code: 3}, end.Exit)
	assert.Equal(t, "42:0 42 0 8\n", string(r.askOf(child.ID, 0, 0).Data))
	assert.Equal(t, "43 no no no\n", r.output(43))

	r.caughtUp()
	// The supervisor takes requests in order, so by this end it has forgotten the child.
	r.place(r.script(44, "true"))
	r.ended(44)
	stop()
	old := time.Now().AddDate(0, 0, -31)
	require.NoError(t, os.Chtimes(runner.OutputPath(r.dataDir, runner.Key{Node: testNode.Name, Cluster: "first", Task: child.ID}), old, old))
	r.startAgent()
	r.eventually("the old output is deleted", func() bool { return r.askOf(child.ID, 0, 0).Unknown })
}

func TestOutputIsSpreadOverDirectories(t *testing.T) {
	root := filepath.Dir(filepath.Dir(runner.OutputPath("data", runner.Key{Node: "n", Task: taskID(1)})))
	for id, want := range map[string]string{
		"9999": "0/9999.1.0.log", "10000": "1/10000.1.0.log", "42:9999": "0/42-0/42:9999.1.0.log", "42:999999": "0/42-99/42:999999.1.0.log",
	} {
		task := taskID(1)
		require.NoError(t, task.Job.UnmarshalText([]byte(id)))
		assert.Equal(t, filepath.Join(root, want), runner.OutputPath("data", runner.Key{Node: "n", Task: task}))
	}
}
