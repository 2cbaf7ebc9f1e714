package cluster

import (
	"fmt"

	"github.com/berth-scheduler/berth/pkg/model"
)

// InstanceRequested puts a node on the books before the provider is asked for it, so that no crash can leak it.
type InstanceRequested struct {
	// Serial is 0 for a stray node that is taken back on the books.
	Serial uint64         `json:"serial,omitempty"`
	Spec   model.NodeSpec `json:"spec"`
}

func (e *InstanceRequested) apply(s *State, _ string) error {
	pool := s.Pools[e.Spec.Pool]
	if pool == nil || s.Instances[e.Spec.Name] != nil || e.Serial != 0 && e.Serial <= s.lastInstance {
		return fmt.Errorf("instance %s is known already, or its pool is not", e.Spec.Name)
	}
	instance := &Instance{Name: e.Spec.Name, Hardware: e.Spec.Hardware, Requested: s.Now}
	s.lastInstance, s.Instances[instance.Name], pool.Instances = max(s.lastInstance, e.Serial), instance, append(pool.Instances, instance)
	return nil
}

// InstanceLaunched says that the provider has started a node, which has yet to join.
type InstanceLaunched struct {
	Node string `json:"node"`
}

func (e *InstanceLaunched) apply(s *State, _ string) error {
	return s.changeInstance(e.Node, func(instance *Instance, _ *Pool) { instance.Phase = max(instance.Phase, Launched) })
}

// InstanceRetired marks a node to be given back. One that has joined is drained too.
type InstanceRetired struct {
	Node string `json:"node"`
	Why  string `json:"why"`
	// Setback is set when it could not be started.
	Setback *Setback `json:"setback,omitempty"`
}

func (e *InstanceRetired) apply(s *State, _ string) error {
	return s.changeInstance(e.Node, func(instance *Instance, pool *Pool) {
		if instance.Phase = Retiring; e.Setback != nil {
			pool.Setbacks = append(without(pool.Setbacks, pool.Setback(e.Setback.InstanceType, e.Setback.Zone)), e.Setback)
		}
	})
}

// InstanceStopFailed says that the provider did not take a node back.
type InstanceStopFailed struct {
	Node string `json:"node"`
	Setback
}

func (e *InstanceStopFailed) apply(s *State, _ string) error {
	return s.changeInstance(e.Node, func(instance *Instance, _ *Pool) { instance.StopFailure = new(e.Setback) })
}

// InstanceStopped takes a node off the books, since the provider has it back.
type InstanceStopped struct {
	Node string `json:"node"`
}

func (e *InstanceStopped) apply(s *State, _ string) error {
	return s.changeInstance(e.Node, func(instance *Instance, pool *Pool) {
		pool.Instances = without(pool.Instances, instance)
		delete(s.Instances, e.Node)
	})
}

func (s *State) changeInstance(name string, change func(*Instance, *Pool)) error {
	instance := s.Instances[name]
	if instance == nil {
		return fmt.Errorf("there is no instance %q", name)
	}
	change(instance, s.Pools[instance.Pool])
	return nil
}

// instanceJoined is told of every node that joins.
func (s *State) instanceJoined(spec *model.NodeSpec) {
	if instance := s.Instances[spec.Name]; instance != nil && instance.Phase < Joined && instance.Pool == spec.Pool {
		pool := s.Pools[instance.Pool]
		instance.Phase, instance.Hardware, pool.joined[spec.InstanceType] = Joined, spec.Hardware, spec.Hardware
		// A failure of a launch that was asked for together with this one still stands.
		if setback := pool.Setback(spec.InstanceType, spec.Zone); setback != nil && setback.At <= instance.Requested {
			pool.Setbacks = without(pool.Setbacks, setback)
		}
	}
	s.warmed(s.Pools[spec.Pool])
}
