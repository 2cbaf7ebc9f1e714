package model

import (
	"cmp"
	"fmt"
	"time"
)

// SettingsName is the name of a cluster's one Settings resource.
const SettingsName = "cluster"

const (
	preferenceCeiling = 100
	minNodeLease      = Duration(time.Second)
)

// Settings apply to the whole cluster. What is left out takes its default.
type Settings struct {
	// Name is SettingsName or empty.
	Name string `json:"name,omitempty"`
	// MaxPreferences limits a job's list. It is 5 by default.
	MaxPreferences *int `json:"max_preferences,omitempty"`
	// HoldAfter is how long others may pass a blocked job that is first in its line
	// before nodes are held for it. It is 10m by default.
	HoldAfter *Duration `json:"hold_after,omitempty"`
	// KeyRetention is how long idempotency keys are honoured. It is 24h by default.
	KeyRetention *Duration `json:"key_retention,omitempty"`
	// NodeLease is how long a node may be silent before it is lost. It is 30s by default.
	NodeLease *Duration `json:"node_lease,omitempty"`
	// ReservationLead is how long before a reservation opens its nodes stop taking jobs that have no known end. It is 24h by default.
	ReservationLead *Duration `json:"reservation_lead,omitempty"`
	// GPUIdleAfter is how long a held GPU may do no work before it is flagged as idle. It is 10m by default.
	GPUIdleAfter *Duration `json:"gpu_idle_after,omitempty"`
}

// Identity implements Resource.
func (s *Settings) Identity() (kind, name string) { return KindSettings, SettingsName }

// WithDefaults returns the settings with every field set.
func (s *Settings) WithDefaults() *Settings {
	return &Settings{
		Name:            SettingsName,
		MaxPreferences:  cmp.Or(s.MaxPreferences, new(5)),
		HoldAfter:       cmp.Or(s.HoldAfter, new(Duration(10*time.Minute))),
		KeyRetention:    cmp.Or(s.KeyRetention, new(Duration(day))),
		NodeLease:       cmp.Or(s.NodeLease, new(Duration(30*time.Second))),
		ReservationLead: cmp.Or(s.ReservationLead, new(Duration(day))),
		GPUIdleAfter:    cmp.Or(s.GPUIdleAfter, new(Duration(10*time.Minute))),
	}
}

// Validate implements Resource.
func (s *Settings) Validate() Problems {
	var ps Problems
	if s.Name != "" && s.Name != SettingsName {
		ps.Add("name", "leave the name out", "a cluster has one Settings, named %q", SettingsName)
	}
	if limit := s.MaxPreferences; limit != nil && (*limit < 1 || *limit > preferenceCeiling) {
		ps.Add("max_preferences", fmt.Sprintf("give a number from 1 to %d", preferenceCeiling), "%d is out of range", *limit)
	}
	ps.checkDuration("hold_after", s.HoldAfter)
	ps.checkPositiveDuration("key_retention", s.KeyRetention)
	ps.checkDuration("reservation_lead", s.ReservationLead)
	ps.checkPositiveDuration("gpu_idle_after", s.GPUIdleAfter)
	ps.checkDuration("node_lease", s.NodeLease)
	if s.NodeLease != nil && *s.NodeLease < minNodeLease {
		ps.Add("node_lease", "give at least "+minNodeLease.String(), "%s is too short for heartbeats to renew", s.NodeLease)
	}
	return ps
}
