package main

import (
	"encoding/json"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// readJobs runs a command that only prints the jobs that it would submit.
func readJobs(t *testing.T, stdin, args string) (status int, stdout, stderr string) {
	t.Helper()
	cmd := &cobra.Command{Use: "submit", SilenceErrors: true, SilenceUsage: true}
	source := addJobSource(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		documents, err := source.read(cmd)
		for _, document := range documents {
			require.NoError(t, json.NewEncoder(cmd.OutOrStdout()).Encode(document.Job))
		}
		return err
	}
	return runCommand(t, cmd, stdin, args)
}

func TestFlagsLayOverTheFile(t *testing.T) {
	for name, c := range map[string]struct{ file, args, want string }{
		"nothing but a command": {"", "-- ls --name x", `{"command": ["ls", "--name", "x"]}`},
		"every flag": {
			"", "--name n --gpus h100:8 --gpu-memory 40Gi --cpus 0 --memory 1GiB --count 2 --prefer a --prefer b --type Processing --queue q --priority -1 " +
				"--budget b/c --min-runtime 1h --max-pending 0s --grace 5s --timeout 1d --resume=false --env A=b=c,d --workdir /w -- x",
			`{"name": "n", "type": "processing", "command": ["x"], "env": {"A": "b=c,d"}, "workdir": "/w", "preferences": [{"instance_type": "a"}, {"instance_type": "b"}],
			"resources": {"gpus": 8, "gpu_memory": "40GiB", "gpu_models": ["h100"], "cpus": 0, "memory": "1GiB"}, "count": 2, "queue": "q", "priority": -1,
			"max_pending": "0s", "budget": "b/c", "min_runtime": "1h", "resume": false, "grace": "5s", "timeout": "1d"}`,
		},
		"the rest is kept": {
			"{command: [a], env: {A: 1, B: 2}, resources: {gpus: 1, gpu_models: [T4], memory: 1GiB}}", "-f - --env B=3 --gpu-model a,b --gpu-model c -- b",
			`{"command": ["b"], "env": {"A": "1", "B": "3"}, "resources": {"gpus": 1, "gpu_models": ["a", "b", "c"], "memory": "1GiB"}}`,
		},
		"counted preferences replace the count": {
			"{command: [a], count: 4, preferences: [{instance_type: x}]}", "-f - --prefer y:2",
			`{"command": ["a"], "preferences": [{"instance_type": "y", "count": 2}]}`,
		},
		"flags reach into preferences": {
			"{command: [a], preferences: [{instance_type: x, count: 4, resources: {gpus: 1}}]}", "-f - --count 2 --gpus 2",
			`{"command": ["a"], "count": 2, "resources": {"gpus": 2}, "preferences": [{"instance_type": "x", "resources": {"gpus": 2}}]}`,
		},
		"unbudgeted replaces the budget":    {"{command: [a], budget: b, min_runtime: 1h}", "-f - --unbudgeted", `{"command": ["a"], "unbudgeted": true}`},
		"unbudgeted=false keeps the budget": {"{command: [a], budget: b}", "-f - --unbudgeted=false", `{"command": ["a"], "budget": "b"}`},
		"a budget replaces unbudgeted":      {"{command: [a], unbudgeted: true}", "-f - --budget b", `{"command": ["a"], "budget": "b"}`},
	} {
		t.Run(name, func(t *testing.T) {
			status, stdout, stderr := readJobs(t, c.file, c.args)
			require.Zero(t, status, stderr)
			assert.JSONEq(t, c.want, stdout)
		})
	}
}

func TestMistakesOfFileAndFlagsComeTogether(t *testing.T) {
	status, stdout, stderr := readJobs(t, "nme: a\nworkdir: here\n---\nresources: {gpus: 1}\n---\n{kind: Queue, name: q}\n", "-f - --timeout 30 --gpus 1.5 -- x")
	assert.Equal(t, exitUsage, status)
	assert.Empty(t, stdout)
	assert.Equal(t, `--timeout: "30" has no unit: write 30s, 30m or 30h
--gpus: 1.5 mixes whole cards with a share of one
  hint: give a whole number, or a fraction below 1
<stdin>:1:1: nme: unknown field
  hint: did you mean "name"?
<stdin>:2:10: workdir: "here" is not an absolute path
  hint: give the full path on the node
<stdin>:6:8: kind: a Queue is not a job
  hint: "berth apply" takes resources and jobs together
`, stderr)
}

func TestBadUsageNamesTheCause(t *testing.T) {
	for args, want := range map[string]string{
		"--gpus 1":                     "give a command after --",
		"sleep 5":                      "goes after --",
		"job.yaml":                     "-f job.yaml",
		"--gpu 1 -- x":                 "unknown flag",
		"-f a -f b":                    "given already",
		"-f missing.yaml":              "no such file",
		"-f -":                         "holds no job",
		"--env A -- x":                 "--env: \"A\" has no value",
		"--env BERTH_NODE=a -- x":      "--env: Berth sets",
		"--budget b --unbudgeted -- x": "also names the budget",
		"--count 2 --prefer a:1 -- x":  "not both",
		"--\x1b[2J":                    `\x1b[2J`,
	} {
		status, _, stderr := readJobs(t, "", args)
		assert.Equal(t, exitUsage, status, args)
		assert.Contains(t, stderr, want)
	}
}
