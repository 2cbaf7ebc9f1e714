// Package localprovider starts the nodes of managed pools on this machine, each as a berth agent with simulated hardware.
package localprovider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/model"
)

const (
	lockFile = "provider.lock"
	// nodePrefix keeps a stop from removing a directory that is no node's.
	nodePrefix = "node-"
)

// ErrNoCapacity refuses a node beyond its type's capacity.
var ErrNoCapacity = errors.New("none is free")

// Provider keeps its nodes in a directory, which any number of processes may use at once.
type Provider struct {
	Dir string
	// AgentConfig is the path of the agents' agent.yaml.
	AgentConfig string
	// Capacity is the most nodes of each instance type. A type that it lacks has no limit.
	Capacity map[string]int
}

// Start runs an agent for the node, which outlives this process. It does nothing if there is one.
func (p Provider) Start(ctx context.Context, spec model.NodeSpec) error {
	if runtime.GOOS != "linux" {
		return errors.New("a local node needs Linux, and this is " + runtime.GOOS)
	}
	spec.Address = "127.0.0.1"
	if problems := spec.Validate(); len(problems) > 0 {
		return problems
	}
	if err := os.MkdirAll(p.Dir, 0o700); err != nil {
		return err
	}
	return p.exclusively(ctx, func(nodes []node) error {
		n := p.node(spec.Name)
		if !slices.Contains(nodes, n) {
			if most, limited := p.Capacity[spec.InstanceType]; limited && countOf(nodes, spec.InstanceType) >= most {
				return fmt.Errorf("the local provider has %d of %s, and %w", most, spec.InstanceType, ErrNoCapacity)
			}
			if err := n.describe(spec); err != nil {
				return err
			}
		}
		return n.startAgent(p.AgentConfig)
	})
}

// Stop ends a node's agent, supervisor and tasks, and removes its files. A node that is not there is no error.
func (p Provider) Stop(ctx context.Context, name string) error {
	problems := slices.DeleteFunc(model.NodeSpec{Name: name}.Validate(), func(p model.Problem) bool { return p.Path != "name" })
	if len(problems) > 0 {
		return problems
	}
	return p.exclusively(ctx, func([]node) error { return p.node(name).remove(ctx) })
}

// Suspend ends every agent. Their tasks go on.
func (p Provider) Suspend(ctx context.Context) error {
	return p.forEach(ctx, func(n node) error { return n.killAgent(ctx) })
}

// Resume gives every node a new agent, which adopts its tasks. One that still runs may have an outdated config.
func (p Provider) Resume(ctx context.Context) error {
	return p.forEach(ctx, func(n node) error {
		if err := n.killAgent(ctx); err != nil {
			return err
		}
		return n.startAgent(p.AgentConfig)
	})
}

func (p Provider) forEach(ctx context.Context, act func(node) error) error {
	return p.exclusively(ctx, func(nodes []node) (err error) {
		for _, n := range nodes {
			err = errors.Join(err, act(n))
		}
		return err
	})
}

// exclusively calls act with the directory locked, and not at all if there is no directory.
func (p Provider) exclusively(ctx context.Context, act func([]node) error) error {
	lock, err := os.OpenFile(filepath.Join(p.Dir, lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := awaitLock(ctx, lock, func() {}); err != nil {
		return err
	}
	entries, err := os.ReadDir(p.Dir)
	if err != nil {
		return err
	}
	var nodes []node
	for _, entry := range entries {
		if name, found := strings.CutPrefix(entry.Name(), nodePrefix); found && exists(p.node(name).path(specFile)) {
			nodes = append(nodes, p.node(name))
		}
	}
	return act(nodes)
}

func (p Provider) node(name string) node { return node{filepath.Join(p.Dir, nodePrefix+name)} }

func countOf(nodes []node, instanceType string) (count int) {
	for _, n := range nodes {
		if spec, err := ReadSpec(n.path(specFile)); err == nil && spec.InstanceType == instanceType {
			count++
		}
	}
	return count
}

// ReadSpec reads the file that tells an agent which node it is.
func ReadSpec(path string) (spec model.NodeSpec, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &spec)
	}
	if err != nil {
		return spec, fmt.Errorf("read the node in %s: %w", path, err)
	}
	return spec, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
