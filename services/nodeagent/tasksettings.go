package nodeagent

import "github.com/berth-scheduler/berth/pkg/model"

// TaskSettings say how tasks are run. The zero value has the defaults.
type TaskSettings struct{}

// Validate returns every mistake in the settings.
func (s *TaskSettings) Validate() model.Problems { return nil }
