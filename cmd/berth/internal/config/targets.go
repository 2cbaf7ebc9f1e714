package config

import "github.com/berth-scheduler/berth/internal/bus"

// Internal is the services' account of the broker.
func (s *Server) Internal() bus.Target { return bus.Target{URL: s.NATS} }

// Public is the outsiders' account, as the services use it.
func (s *Server) Public() bus.Target { return bus.Target{URL: s.PublicNATS} }

// Target is the nodes' account of the broker.
func (a *Agent) Target() bus.Target { return bus.Target{URL: a.NATS} }
