package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth/pkg/model"
)

func TestAResultThatIsNoEndIsRefused(t *testing.T) {
	spec := &model.JobSpec{Queue: model.DefaultQueue, DependsOn: []model.Dependency{{Job: "7"}}}
	submitted := &JobSubmitted{Job: JobNumber(1), Spec: spec, Past: []Result{{Job: JobNumber(7), State: model.Running}}}
	assert.ErrorContains(t, New().Apply(Record{By: "ann", Event: submitted}), `the result of job 7 has the state "running"`)
}
