package sim

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// report says what only the agent of a real machine would.
func (s *story) report(command, about, rest string) {
	switch command {
	case "condition": // condition n-0 {"faults": [{"gpu": 1, "message": "Xid 79"}]}
		report := &cluster.ReportCondition{Node: about, Agent: "sim"}
		require.NoError(s.t, json.Unmarshal([]byte(rest), &report.Condition))
		s.propose(report)
	case "cause": // cause job OutOfMemory, perhaps followed by stopped, unstarted or culprit. The cause - is none
		report := s.exitOf(about, "137")
		exit, words := &report.Exit, strings.Fields(rest)
		if words[0] != "-" {
			exit.Cause, exit.Detail = model.ReasonCode(words[0]), "the agent says so"
		}
		exit.Stopped, exit.Unstarted, exit.Culprit = slices.Contains(words, "stopped"), slices.Contains(words, "unstarted"), slices.Contains(words, "culprit")
		s.propose(report)
	case "use": // use job/1 4096 0 1 gives a peak in MiB, and the cards that are idle from now
		task, words := s.exitOf(about, "0"), strings.Fields(rest)
		peak, _ := strconv.Atoi(words[0])
		report := &cluster.ReportUse{Node: task.Node, Task: task.Task, Use: cluster.Use{PeakMemory: new(model.Size(peak))}}
		for _, word := range words[1:] {
			gpu, _ := strconv.Atoi(word)
			report.Use.Idle = append(report.Use.Idle, cluster.IdleCard{GPU: gpu, Since: s.now})
		}
		s.propose(report)
	}
}
