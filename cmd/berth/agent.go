package main

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/config"
	"github.com/berth-scheduler/berth/cmd/berth/internal/dev"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/services/nodeagent"
)

func newAgentCommand() *cobra.Command {
	var file, dataDir, fleet string
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Run tasks on this machine for a cluster",
		Long: `Join this machine, or a fleet of simulated nodes, to a cluster and run its tasks.

Tasks go on when the agent stops. Started again with the same data directory, it adopts them.`,
		Example: `  berth agent --config ./cluster/agent.yaml --data-dir ./node --fleet examples/fleet.yaml`,
		Args:    arguments(0, 0),
	}
	addConfigFlag(cmd, &file, "agent.yaml")
	cmd.Flags().StringVar(&dataDir, "data-dir", filepath.Join(filepath.Dir(client.DefaultDataDir()), "agent"), "where tasks' records and output are kept")
	cmd.Flags().StringVar(&fleet, "fleet", "", "a file with a Fleet of nodes with simulated GPUs")
	nodeFile := cmd.Flags().String("node-file", "", "for the local provider: be the node in this file, until it is removed")
	_ = cmd.Flags().MarkHidden("node-file") // fails only for a flag that does not exist
	level := addLogLevelFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var agent config.Agent
		if err := readConfig(cmd, file, &agent); err != nil {
			return err
		}
		nodes, resources, err := readNodes(cmd, fleet)
		if err != nil {
			return err
		}
		if len(resources) > 0 {
			notef(cmd, "warning: an agent reads only the Fleet in %s; berth apply takes the other resources", fleet)
		}
		if *nodeFile != "" {
			if nodes, err = becomeLocalNode(cmd, *nodeFile); err != nil {
				return err
			}
		}
		log := config.Named(level.logger(), dev.NodeAgent)
		return nodeagent.Run(cmd.Context(), nodeagent.Config{
			NATS: agent.NATS, DataDir: dataDir, Nodes: nodes, Log: log,
			Ready: func() { log.Info().Int("nodes", len(nodes)).Msg("joined the cluster") },
		})
	}
	return cmd
}
