package nodeagent

import "github.com/berth-scheduler/berth/pkg/model"

// GPUSettings say how a machine's real cards are watched and shared. The zero value has the defaults.
type GPUSettings struct{}

// Validate returns every mistake in the settings.
func (s *GPUSettings) Validate() model.Problems { return nil }
