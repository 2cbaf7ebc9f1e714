package sim

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/cluster/clustertest"
	"github.com/berth-scheduler/berth/internal/explain"
	"github.com/berth-scheduler/berth/internal/manifest"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/ledger"
	"github.com/berth-scheduler/berth/services/matcher"
)

var update = flag.Bool("update", false, "write what happens into the scenario files, to be read and judged")

// TestScenarios runs each story in testdata. A line is a comment, a command, or,
// after "> ", what the command above must lead to. See (*story).do for the commands.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	snapshotted, told := clustertest.Coverage{}, 0
	for _, file := range files {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(file, "testdata/"), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(file)
			require.NoError(t, err)
			s := newStory(t)
			s.twins.every, s.twins.coverage = 4, snapshotted
			if strings.HasPrefix(file, "testdata/snapshots/") {
				s.twins.every = 1
			}
			s.tell(string(want))
			if *update {
				require.NoError(t, os.WriteFile(file, []byte(s.told.String()), 0o644))
				return
			}
			require.Equal(t, string(want), s.told.String())
			told++
		})
	}
	if told == len(files) {
		require.Empty(t, snapshotted.Missing(), clustertest.CoverAdvice)
	}
}

func newStory(t *testing.T) *story {
	s := &story{referee: newReferee(t), t: t, ids: map[string]cluster.JobID{}, jobs: map[cluster.JobID]*cluster.Job{}}
	s.onCommit = s.narrate
	return s
}

func (s *story) tell(text string) {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, ">") {
			s.told.WriteString(line)
			s.play(strings.TrimSpace(line))
		}
	}
}

type story struct {
	*referee
	t    *testing.T
	told strings.Builder
	ids  map[string]cluster.JobID
	// jobs outlasts the state, as the archive would.
	jobs map[cluster.JobID]*cluster.Job
	// only, if set, keeps the story to jobs whose names begin with it.
	only string
}

func (s *story) say(format string, args ...any) { fmt.Fprintf(&s.told, "> "+format+"\n", args...) }

func (s *story) play(line string) {
	if line == "" || strings.HasPrefix(line, "#") {
		return
	}
	command, rest, _ := strings.Cut(line, " ")
	s.do(command, rest)
	s.run(0)
}

func (s *story) do(command, rest string) {
	words := strings.Fields(rest)
	switch command {
	case "nodes": // nodes n*2 gpus=8 zone=a
		s.addNodes(words)
	case "apply": // apply {kind: Settings, hold_after: 1m}
		s.apply(rest)
	case "policy": // policy budgets: [{name: a, share: 1}]
		s.apply("{kind: Policy, name: main, " + rest + "}\n---\n{kind: Queue, name: default, policy: main}")
	case "submit": // submit job*2 gpus=4 budget=a work=1h
		s.submitJobs(words)
	case "job": // job 10m {name: A, array: 3} submits a spec that has so much work to do
		documents, err := manifest.Parse("story", []byte(strings.TrimPrefix(rest, words[0]+" ")), model.KindJob)
		require.NoError(s.t, err)
		spec := documents[0].Job
		if spec.Grace = cmp.Or(spec.Grace, new(s.duration("10s"))); spec.Command == nil && spec.Definition == "" {
			spec.Command = []string{"run"}
		}
		s.submit("user", spec, s.duration(words[0]))
	case "adjust": // adjust licence -1
		by, _ := strconv.ParseInt(words[1], 10, 64)
		s.propose(&cluster.AdjustConsumable{Request: s.request("user"), Name: words[0], By: by})
	case "interrupt":
		s.propose(&cluster.InterruptNode{Request: s.request("user"), Node: rest})
	case "scaler":
		s.provider = newProvider()
	case "provider": // provider TYPE empty, or any other fault
		s.provider.faults[words[0]] = words[1]
	case "stream": // stream 10 5m job gpus=1 submits 10 jobs, one every 5m
		count, _ := strconv.Atoi(words[0])
		for i := range count {
			s.submitJobs(append([]string{words[2] + strconv.Itoa(i+1)}, words[3:]...))
			s.run(s.duration(words[1]))
		}
	case "wait":
		s.run(s.duration(rest))
	case "only":
		s.only = rest
	case "cancel":
		s.propose(&cluster.CancelJob{Request: s.request("user"), Job: s.idOf(rest)})
	case "exit": // exit job 3 ends rank 0 with that code, and exit job/1 3 rank 1
		s.propose(s.exitOf(words[0], words[1]))
	case "unstored-exit": // the same, but the round that it causes is never stored, and a new matcher takes over
		report := s.exitOf(words[0], words[1])
		_, _, err := s.matcher.Round(s.now, matcher.Input{Proposals: []cluster.Proposal{report}})
		require.NoError(s.t, err)
		s.restart()
		s.propose(report)
	case "drain":
		drain := &cluster.DrainNode{Request: s.request("user"), Node: words[0]}
		if len(words) > 1 {
			drain.Deadline = new(s.duration(words[1]))
		}
		s.propose(drain)
	case "resume":
		s.propose(&cluster.ResumeNode{Request: s.request("user"), Node: rest})
	case "condition", "use", "cause":
		s.report(command, words[0], strings.TrimPrefix(rest, words[0]+" "))
	case "delete":
		s.propose(&cluster.DeleteResource{Request: s.request("user"), Kind: words[0], Name: words[1]})
	case "lose":
		s.input.Silent = words
	case "label": // label n-0 key value
		node := s.state.Nodes[words[0]].NodeSpec
		node.Labels = model.Labels{words[1]: words[2]}
		s.join(node)
	case "rejoin":
		s.join(s.state.Nodes[rest].NodeSpec)
	case "ledger": // ledger down, ledger up
		if s.ledger = nil; rest == "up" {
			s.ledger = &ledger.Core{}
			s.runLedger(false)
		}
	case "propose": // any proposal, as the inbox would have it
		s.redeliver([]byte(rest))
	case "restore": // from a backup that is taken now
		s.input.Restored, s.urgent = &cluster.BackupRestored{Taken: s.now, Rounds: 1000, Jobs: 100, Instances: 10}, true
	case "restart":
		s.restart()
	case "redeliver": // the whole inbox so far
		s.redeliver(slices.Clone(s.inbox)...)
	default:
		if !s.serve(command, rest) {
			s.show(command, rest)
		}
	}
}

func (s *story) show(command, rest string) {
	view := explain.At(s.state, s.now)
	switch command {
	case "why":
		why := view.Why(s.state.Job(s.idOf(rest)))
		if why.Reason == nil {
			s.say("%s", why.State)
			return
		}
		s.say("%s: %s", why.Reason.Code, why.Reason.Message)
		if standing := why.Standing; standing != nil {
			s.say("rank %d of %d, ratio %.3f", standing.Rank, standing.Of, standing.Ratio)
		}
		if why.EstimatedStart != nil {
			s.say("estimated start %s, %s", cluster.TimeOf(*why.EstimatedStart).Sub(epoch), why.EstimateBasis)
		}
	case "counts":
		for _, preference := range view.Why(s.state.Job(s.idOf(rest))).Preferences {
			s.say("needs %s", preference.Needs)
			for _, count := range preference.Counts {
				s.say("  %d %s", count.Nodes, count.Message)
			}
		}
	case "status":
		s.showStatus(view, s.idOf(rest))
	case "spec":
		s.sayJSON(s.jobs[s.idOf(rest)].Spec)
	case "get": // get Pool cloud
		kind, name, _ := strings.Cut(rest, " ")
		s.sayJSON(view.Resource(s.state.Resource(kind, name)))
	case "budgets":
		for _, b := range view.Budgets() {
			s.say("%s: %.4g GPUs, used %.6g, pledged %.6g, debited %d, ratio %.3f, rank %d",
				b.Name, b.AllocationGPUs, b.UsedGPUHours, b.PledgedGPUHours, b.Debited, b.Ratio, b.Rank)
		}
	case "node":
		status := s.state.Nodes[rest].Status()
		s.say("%s, %s GPUs free", status.State, status.FreeGPUs)
		for _, fault := range status.Faults {
			s.say("GPU %d: %s, resumed %t", fault.GPU, fault.Message, fault.Resumed)
		}
	case "tasks":
		s.sayJSON(s.jobs[s.idOf(rest)].Latest().Status().Tasks)
	case "wake":
		if s.wake == cluster.Never {
			s.say("never")
		} else {
			s.say("%s", s.wake.Sub(epoch))
		}
	default:
		s.t.Fatalf("unknown command %q", command)
	}
}

func (s *story) sayJSON(value any) {
	data, err := json.Marshal(value)
	require.NoError(s.t, err)
	s.say("%s", data)
}

func (s *story) showStatus(view *explain.View, id cluster.JobID) {
	var status model.Job
	switch index, _ := id.Index(); {
	case s.jobs[id] != nil:
		status = view.Job(cmp.Or(s.state.Job(id), s.jobs[id]))
	case s.state.Job(id) != nil:
		status = view.Job(s.state.Job(id))
	case s.state.Unborn(id):
		status = view.Unborn(s.state.Job(id.Parent()), index)
	case s.state.Job(id.Parent()) != nil:
		status = s.state.Job(id.Parent()).EndedChild(index)
	default:
		status = new(s.jobs[id.Parent()].Archived()).Child(index)
	}
	text := string(status.State)
	if status.Array != nil {
		text += fmt.Sprint(" ", status.Array.Counts)
	}
	if status.Cost > 0 {
		text += ", cost " + status.Cost.String()
	}
	if status.Reason != nil {
		text += fmt.Sprintf(", %s: %s", status.Reason.Code, status.Reason.Message)
	}
	s.say("%s", text)
}

// idOf reads a job's name, or name:index.
func (s *story) idOf(text string) cluster.JobID {
	name, indexText, isChild := strings.Cut(text, ":")
	require.Contains(s.t, s.ids, name)
	if index, _ := strconv.Atoi(indexText); isChild {
		return s.ids[name].Child(index)
	}
	return s.ids[name]
}

func (s *story) duration(text string) model.Duration {
	d, err := model.ParseDuration(text)
	require.NoError(s.t, err)
	return d
}

// fields reads name*count key=value …, over some defaults.
func fields(words []string, values map[string]string) (name string, count int) {
	name, times, _ := strings.Cut(words[0], "*")
	count, _ = strconv.Atoi(times)
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		values[key] = cmp.Or(value, "true")
	}
	return name, count
}

func flow(values map[string]string) string {
	var pairs []string
	for key, value := range values {
		pairs = append(pairs, key+": "+value)
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}

func (s *story) addNodes(words []string) {
	group := map[string]string{"gpus": "8", "gpu_model": "H100", "gpu_memory": "80GiB", "cpus": "64", "memory": "512GiB", "zone": "a"}
	name, count := fields(words, group)
	group["name"], group["count"] = name, strconv.Itoa(max(count, 1))
	fleet, _, err := manifest.ReadFleet("story", []byte("{kind: Fleet, nodes: ["+flow(group)+"]}"))
	require.NoError(s.t, err)
	for _, node := range fleet.Expand() {
		s.join(node)
	}
}

func (s *story) apply(text string) {
	documents, err := manifest.Parse("story", []byte(text), "")
	require.NoError(s.t, err)
	apply := &cluster.ApplyResources{Request: s.request("user")}
	for _, document := range documents {
		apply.Resources = append(apply.Resources, model.Object{Resource: document.Resource})
	}
	s.propose(apply)
}

func (s *story) submitJobs(words []string) {
	job := map[string]string{"command": "[run]", "grace": "10s", "work": "1000d", "user": "user"}
	name, count := fields(words, job)
	take := func(key string) string {
		defer delete(job, key)
		return job[key]
	}
	work, user, resources := s.duration(take("work")), take("user"), map[string]string{}
	for _, key := range []string{"gpus", "gpu_memory", "gpu_compute", "gpu_models", "cpus", "memory"} {
		if value := take(key); value != "" {
			resources[key] = value
			job["resources"] = flow(resources)
		}
	}
	preferences := take("prefer")
	for i := range max(count, 1) {
		if job["name"] = name; count > 0 {
			job["name"] += strconv.Itoa(i + 1)
		}
		documents, err := manifest.Parse("story", []byte(flow(job)), model.KindJob)
		require.NoError(s.t, err)
		spec := documents[0].Job
		for text := range strings.FieldsFuncSeq(preferences, func(r rune) bool { return r == ',' }) {
			preference, err := manifest.ParsePreference(text)
			require.NoError(s.t, err)
			spec.Preferences = append(spec.Preferences, preference)
		}
		s.submit(user, spec, work)
	}
}

func (s *story) exitOf(name, code string) *cluster.ReportEnd {
	name, rankText, _ := strings.Cut(name, "/")
	rank, _ := strconv.Atoi(rankText)
	task := s.state.Job(s.idOf(name)).Live().Tasks[rank]
	report := &cluster.ReportEnd{Node: task.Node, Task: task.ID, At: s.now}
	report.Exit.Code, _ = strconv.Atoi(code)
	return report
}
