package sim

import (
	"cmp"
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
	for _, file := range files {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(file, "testdata/"), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(file)
			require.NoError(t, err)
			s := &story{referee: newReferee(t), t: t, ids: map[string]cluster.JobID{}}
			s.onCommit = s.narrate
			for line := range strings.Lines(string(want)) {
				if !strings.HasPrefix(line, ">") {
					s.told.WriteString(line)
					s.play(strings.TrimSpace(line))
				}
			}
			if *update {
				require.NoError(t, os.WriteFile(file, []byte(s.told.String()), 0o644))
				return
			}
			require.Equal(t, string(want), s.told.String())
		})
	}
}

type story struct {
	*referee
	t    *testing.T
	told strings.Builder
	ids  map[string]cluster.JobID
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
		s.propose(&cluster.CancelJob{Request: s.request("user"), Job: s.ids[rest]})
	case "exit": // exit job 3 ends rank 0 with that code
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
	case "delete":
		s.propose(&cluster.DeleteResource{Request: s.request("user"), Kind: words[0], Name: words[1]})
	case "lose":
		s.input.Silent = words
	case "rejoin":
		s.join(s.state.Nodes[rest].NodeSpec)
	case "ledger": // ledger down, ledger up
		if s.ledger = nil; rest == "up" {
			s.ledger = &ledger.Core{}
			s.runLedger(false)
		}
	case "restart":
		s.restart()
	case "redeliver": // the whole inbox so far
		s.redeliver(slices.Clone(s.inbox)...)
	default:
		s.show(command, rest)
	}
}

func (s *story) show(command, rest string) {
	view := explain.At(s.state, s.now)
	switch command {
	case "why":
		why := view.Why(s.state.Job(s.ids[rest]))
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
		for _, preference := range view.Why(s.state.Job(s.ids[rest])).Preferences {
			s.say("needs %s", preference.Needs)
			for _, count := range preference.Counts {
				s.say("  %d %s", count.Nodes, count.Message)
			}
		}
	case "budgets":
		for _, b := range view.Budgets() {
			s.say("%s: %.4g GPUs, used %.6g, pledged %.6g, debited %d, ratio %.3f, rank %d",
				b.Name, b.AllocationGPUs, b.UsedGPUHours, b.PledgedGPUHours, b.Debited, b.Ratio, b.Rank)
		}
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
	for _, key := range []string{"gpus", "gpu_memory", "gpu_models", "cpus", "memory"} {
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
	task := s.state.Job(s.ids[name]).Live().Tasks[0]
	report := &cluster.ReportEnd{Node: task.Node, Task: task.ID, At: s.now}
	report.Exit.Code, _ = strconv.Atoi(code)
	return report
}

func (s *story) narrate(commit *cluster.Commit) {
	for _, record := range commit.Records {
		id, text := s.describe(record.Event)
		switch {
		case text == "":
		case id == 0:
			s.say("%s", text)
		case strings.HasPrefix(s.nameOf(id), s.only):
			s.say("%s %s %s", commit.Time.Sub(epoch), s.nameOf(id), text)
		}
	}
}

func (s *story) nameOf(id cluster.JobID) string { return s.state.Job(id).Spec.Name }

func (s *story) describe(event cluster.Event) (cluster.JobID, string) {
	switch e := event.(type) {
	case *cluster.JobSubmitted:
		s.ids[e.Spec.Name] = e.Job
	case *cluster.RequestAnswered:
		if refusal := e.Receipt.Refusal; refusal != nil {
			var messages []string
			for _, problem := range refusal.Problems {
				messages = append(messages, problem.Message)
			}
			return 0, "refused: " + strings.Join(messages, " | ")
		}
	case *cluster.JobWaiting:
		return e.Job, "waits: " + string(e.Reason.Code)
	case *cluster.JobHeld:
		return e.Job, "holds " + strings.Join(e.Nodes, " ")
	case *cluster.HoldReleased:
		return e.Job, "loses its hold"
	case *cluster.EarmarkLapsed:
		return e.Job, "loses its earmark"
	case *cluster.ClaimReleased:
		return e.Job, "loses its claim: " + e.Why
	case *cluster.JobClaimed:
		return e.Job, "claims " + slotsText(e.Slots)
	case *cluster.JobSelected:
		text := "starts on " + slotsText(e.Slots)
		for _, skipped := range e.Skipped {
			text += fmt.Sprintf(", not %s (%s)", skipped.InstanceType, skipped.Reason.Code)
		}
		return e.Job, text
	case *cluster.AttemptStopping:
		if e.By != nil {
			by, _ := cluster.ParseJobID(e.By.Job)
			return e.Attempt.Job, fmt.Sprintf("is %s for %s (%s)", e.Outcome, s.nameOf(by), e.By.Rule)
		}
		return e.Attempt.Job, fmt.Sprintf("is stopped: %s", e.Reason.Code)
	case *cluster.JobFinished:
		if e.Reason != nil {
			return e.Job, fmt.Sprintf("%s: %s", e.State, e.Reason.Code)
		}
		return e.Job, string(e.State)
	}
	return 0, ""
}

func slotsText(slots []cluster.Slot) string {
	var texts []string
	for _, slot := range slots {
		cards := strings.ReplaceAll(fmt.Sprint(slot.GPUs), " ", ",")
		if last := len(slot.GPUs) - 1; last > 1 && slot.GPUs[last]-slot.GPUs[0] == last {
			cards = fmt.Sprintf("[%d-%d]", slot.GPUs[0], slot.GPUs[last])
		}
		texts = append(texts, slot.Node+cards)
	}
	return strings.Join(texts, " ")
}
