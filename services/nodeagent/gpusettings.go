package nodeagent

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/gpu"
)

// DeviceNaming is a way to name cards.
type DeviceNaming string

// GPUSettings say how a machine's real cards are watched and shared. The zero value has the defaults.
type GPUSettings struct {
	// PollInterval is the time between readings, 2s by default. While no task has a card it is 2.5 times as long.
	PollInterval model.Duration `json:"poll_interval,omitempty"`
	// TelemetryInterval is the time between those that are published, 10s by default.
	TelemetryInterval model.Duration `json:"telemetry_interval,omitempty"`
	// Timeout is for one card's reading, or one command to MPS. It is 3s by default.
	Timeout model.Duration `json:"timeout,omitempty"`
	// LostAfter is how long a card may give no reading before it is taken out of service, 1m by default.
	LostAfter model.Duration `json:"lost_after,omitempty"`
	// Xids moves Xids into the classes ignore, application, suspect and fault.
	Xids map[string][]int `json:"xids,omitempty"`
	// VisibleDevices is how CUDA_VISIBLE_DEVICES names whole cards: "uuid", the default, or "index".
	VisibleDevices DeviceNaming `json:"visible_devices,omitempty"`
	// AllowForeignProcesses gives out a card even while a process that is no task's is using it.
	AllowForeignProcesses bool `json:"allow_foreign_processes,omitempty"`

	// NoSharing keeps tasks with a share of a card off the node.
	NoSharing bool `json:"no_sharing,omitempty"`
	// SharingPause is how long sharing is not offered after MPS has failed repeatedly, 5m by default.
	SharingPause model.Duration `json:"sharing_pause,omitempty"`
	// MPSMemory is held back on each card for its MPS server.
	MPSMemory model.Size `json:"mps_memory,omitempty"`
	// MPSDirectory holds the daemons' pipes. It is /run/berth-mps for root by default, and otherwise /tmp/berth-mps-UID.
	MPSDirectory string `json:"mps_directory,omitempty"`
}

const (
	devicesByUUID  = "uuid"
	devicesByIndex = "index"
)

// Validate returns every mistake in the settings.
func (s *GPUSettings) Validate() model.Problems {
	const shortest, longest = model.Duration(10 * time.Millisecond), model.Duration(24 * time.Hour)
	var ps model.Problems
	durations := map[string]model.Duration{
		"poll_interval": s.PollInterval, "telemetry_interval": s.TelemetryInterval, "timeout": s.Timeout, "lost_after": s.LostAfter, "sharing_pause": s.SharingPause,
	}
	for _, name := range slices.Sorted(maps.Keys(durations)) {
		if d := durations[name]; d != 0 && (d < shortest || d > longest) {
			ps.Add(name, fmt.Sprintf("give a duration from %s to %s", shortest, longest), "%s is out of range", d)
		}
	}
	s.checkXids(&ps)
	if s.VisibleDevices != "" && s.VisibleDevices != devicesByUUID && s.VisibleDevices != devicesByIndex {
		ps.Add("visible_devices", "use uuid or index", "%q is not a way to name cards", s.VisibleDevices)
	}
	if s.MPSMemory < 0 || s.MPSMemory > 4*model.GiB {
		ps.Add("mps_memory", "give at most 4GiB; a server needs far less", "%s is out of range", s.MPSMemory)
	}
	// A socket's path holds 107 bytes, of which a card's directory and MPS's own names take their part.
	const maxDirectory = 64
	if dir := s.MPSDirectory; dir != "" && (!filepath.IsAbs(dir) || len(dir) > maxDirectory) {
		ps.Add("mps_directory", "give a path such as /run/berth-mps", "%q is not an absolute path of at most %d bytes", dir, maxDirectory)
	}
	return ps
}

func (s *GPUSettings) checkXids(ps *model.Problems) {
	classOf := map[int]string{}
	for _, class := range slices.Sorted(maps.Keys(s.Xids)) {
		if !slices.Contains([]gpu.XidClass{gpu.XidIgnored, gpu.XidApplication, gpu.XidSuspect, gpu.XidFault}, gpu.XidClass(class)) {
			ps.Add("xids."+class, "use ignore, application, suspect or fault", "%q is not a class of Xid", class)
		}
		for i, number := range s.Xids[class] {
			switch path := fmt.Sprintf("xids.%s[%d]", class, i); {
			case number < 1:
				ps.Add(path, "give its number, as in 109", "%d is not an Xid", number)
			case classOf[number] != "":
				ps.Add(path, "list it once", "Xid %d is already under %s", number, classOf[number])
			}
			classOf[number] = class
		}
	}
}

func (s GPUSettings) withDefaults() GPUSettings {
	s.PollInterval = cmp.Or(s.PollInterval, model.Duration(2*time.Second))
	s.TelemetryInterval = cmp.Or(s.TelemetryInterval, model.Duration(10*time.Second))
	s.Timeout = cmp.Or(s.Timeout, model.Duration(3*time.Second))
	s.LostAfter = cmp.Or(s.LostAfter, model.Duration(time.Minute))
	s.SharingPause = cmp.Or(s.SharingPause, model.Duration(5*time.Minute))
	return s
}

func (s *GPUSettings) xidTable() gpu.XidTable {
	table := gpu.XidTable{}
	for class, numbers := range s.Xids {
		for _, number := range numbers {
			table[number] = gpu.XidClass(class)
		}
	}
	return table
}
