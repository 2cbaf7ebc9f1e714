package main

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/config"
	"github.com/berth-scheduler/berth/cmd/berth/internal/localprovider"
	"github.com/berth-scheduler/berth/internal/manifest"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/scaler"
)

func newProviderCommand() *cobra.Command {
	const example = `  berth provider local start --config agent.yaml --dir ./nodes --capacity ml.p5.48xlarge=2
  berth provider local stop --dir ./nodes`
	local := &cobra.Command{
		Use:   "local start|stop",
		Short: "Start and stop nodes on this machine",
		Long: `Start or stop a node of a managed pool on this machine: an agent with simulated hardware.

These are for the provider in server.yaml. The scaler names the node in BERTH_NODE,
and describes it in BERTH_HARDWARE. "start" exits with status 75 when it has no capacity.
"stop" ends the node's agent and tasks, and deletes their output.`,
		Example:   example,
		ValidArgs: []string{"start", "stop"},
		Args:      cobra.MatchAll(arguments(1, 1), cobra.OnlyValidArgs),
	}
	var provider localprovider.Provider
	var capacities []string
	local.Flags().StringVar(&provider.AgentConfig, "config", "", "the agents' config file, such as the agent.yaml that berth dev writes")
	local.Flags().StringVar(&provider.Dir, "dir", "", "where the nodes keep their files")
	local.Flags().StringArrayVar(&capacities, "capacity", nil, "the most nodes of an instance type, as TYPE=N; repeat for more types (default no limit)")
	local.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if provider.Capacity, err = parseCapacities(capacities); err != nil {
			return err
		}
		switch name := os.Getenv("BERTH_NODE"); {
		case provider.Dir == "":
			return usagef("--dir is required")
		case name == "":
			return usagef("BERTH_NODE is not set: the scaler runs this command, and names the node there")
		case args[0] == "stop":
			return provider.Stop(cmd.Context(), name)
		default:
			return startLocalNode(cmd, provider, name)
		}
	}

	cmd := &cobra.Command{
		Use:     "provider local start|stop",
		Short:   "Start and stop the nodes of managed pools, for the scaler",
		Example: example,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef(`say "provider local start" or "provider local stop"`)
		},
	}
	cmd.AddCommand(local)
	return cmd
}

func parseCapacities(flags []string) (map[string]int, error) {
	capacity := map[string]int{}
	for _, flag := range flags {
		instanceType, digits, _ := strings.Cut(flag, "=")
		count, err := strconv.Atoi(digits)
		if instanceType == "" || err != nil || count < 0 {
			return nil, usagef("--capacity: %q is not an instance type and a number of nodes, as in ml.p5.48xlarge=2", flag)
		}
		if _, repeated := capacity[instanceType]; repeated {
			return nil, usagef("--capacity: %s is given twice", instanceType)
		}
		capacity[instanceType] = count
	}
	return capacity, nil
}

func startLocalNode(cmd *cobra.Command, provider localprovider.Provider, name string) error {
	if provider.AgentConfig == "" || provider.AgentConfig == "-" {
		return usagef("--config must name the agents' config file")
	}
	// The agent's own complaint would reach only its log.
	if err := readConfig(cmd, provider.AgentConfig, new(config.Agent)); err != nil {
		return err
	}
	hardware := os.Getenv("BERTH_HARDWARE")
	if hardware == "" {
		return usagef("BERTH_HARDWARE is not set: the scaler runs this command, and describes the node there")
	}
	spec := model.NodeSpec{Name: name}
	if err := manifest.Decode("BERTH_HARDWARE", []byte(hardware), &spec.Hardware); err != nil {
		return err
	}
	err := provider.Start(cmd.Context(), spec)
	if errors.Is(err, localprovider.ErrNoCapacity) {
		return exitf(scaler.ExitNoCapacity, "%w", err)
	}
	return err
}

// becomeLocalNode reads the node that the local provider has given an agent, and ends the command when that is removed.
func becomeLocalNode(cmd *cobra.Command, file string) ([]model.NodeSpec, error) {
	ctx, err := localprovider.UntilRemoved(cmd.Context(), file)
	if err != nil {
		return nil, err
	}
	cmd.SetContext(ctx)
	spec, err := localprovider.ReadSpec(file)
	return []model.NodeSpec{spec}, err
}
