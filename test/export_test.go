package test

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

func TestAnExportedHistoryReplaysInTheSimulator(t *testing.T) {
	t.Parallel()
	c, _ := startTwoTeams(t)
	gpus := map[string]int{"vision": 3, "language": 1}
	ran := map[string]model.Job{}
	for budget, count := range gpus {
		ran[budget] = c.Await(c.Submit("--name", budget, "--budget", budget, "--gpus", strconv.Itoa(count), "--", "sleep", "0.2"), model.Succeeded)
	}
	c.Submit("--name", "never-ran", "--budget", "vision", "--gpus", "64", "--", "true")

	dir := t.TempDir()
	cluster, attempts := filepath.Join(dir, "cluster.yaml"), filepath.Join(dir, "attempts.csv")
	workload := harness.WriteFile(t, "jobs.csv", c.Must("export", "--cluster", cluster))
	c.Stop()
	summary := c.Must("sim", "--cluster", cluster, "--jobs", workload, "--attempts", attempts)

	text, err := os.ReadFile(attempts)
	require.NoError(t, err)
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 1+len(ran))
	require.Equal(t, []string{"job", "attempt", "node", "gpus", "start_s", "end_s", "outcome"}, rows[0])
	seconds := func(cell string) float64 {
		value, err := strconv.ParseFloat(cell, 64)
		require.NoError(t, err)
		return value
	}
	for _, row := range rows[1:] {
		name := row[0]
		require.Contains(t, ran, name)
		live := ran[name].Attempts[0]
		assert.Len(t, strings.Split(row[3], "|"), gpus[name])
		assert.InDelta(t, live.EndedAt.Sub(*live.StartedAt).Seconds(), seconds(row[5])-seconds(row[4]), 1e-6)
		assert.Equal(t, "finished", row[6])
		assert.Contains(t, summary, name, "the policy is exported too")
	}
}
