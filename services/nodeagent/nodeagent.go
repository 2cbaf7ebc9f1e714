// Package nodeagent runs the tasks of one machine, or of a simulated fleet, as real processes.
//
// It follows the matcher's orders, reports starts and ends to the inbox, and serves
// the tasks' output. The tasks outlive it, and the next agent adopts them.
package nodeagent

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Config is what an agent needs.
type Config struct {
	// NATS is the broker's account for nodes.
	NATS bus.Target
	// Enrolment is nil if the URL of NATS has credentials.
	Enrolment *Enrolment
	// DataDir keeps the agent's identity, its journal and the tasks' output. One agent may use it at a time.
	DataDir string
	// Nodes that have no address get the local one of the connection to the broker.
	Nodes []model.NodeSpec
	// RealGPUs gives the one node this machine's cards, as the driver finds them. Without it all cards are simulated, and NVML is never loaded.
	RealGPUs bool
	// Credentials are files and directories that containers must not see, such as the agent's config.
	Credentials []string
	Tasks       TaskSettings
	GPUs        GPUSettings
	Log         zerolog.Logger
	// Ready, if set, is called once, when every node is registered to this agent and runs only what it should.
	Ready func()
}

// Enrolment is how an agent gets an identity of its own, and learns that it has been revoked.
type Enrolment struct {
	// API has the intakes' URLs and their CA.
	API client.Context
	// JoinToken, or the file that holds it, is needed only until the agent has enrolled.
	JoinToken, JoinTokenFile string
}

// Run serves the nodes until ctx ends. It then returns nil, and their tasks go on.
// The program must have called Supervise.
func Run(ctx context.Context, config Config) error { return run(ctx, config) }

// LocalNode describes this machine as a node, but for its GPUs: see Config.RealGPUs.
func LocalNode() (model.NodeSpec, error) { return localNode() }

// Supervise must be called first thing in main, and in TestMain. An agent starts its own
// program again to be the parent of its tasks, to make their mounts, and to talk to NVIDIA's driver. In those processes
// Supervise does so and never returns. In any other it returns at once.
func Supervise() { supervise() }
