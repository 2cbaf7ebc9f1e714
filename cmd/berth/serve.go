package main

import (
	"cmp"
	"fmt"
	"net"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/berth-scheduler/berth/cmd/berth/internal/config"
	"github.com/berth-scheduler/berth/internal/manifest"
	"github.com/berth-scheduler/berth/pkg/model"
)

func newServeCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "serve intake|matcher|ledger|placer|scaler|all",
		Short: "Run one service against a running broker",
		Long: `Run a service as a process of its own. Any number of each may run: every intake
serves the API and every placer the gateway, and one matcher, ledger, placer and
scaler lead while the others stand by.

The scaler needs a provider in the config file. "all" leaves it out if there is none.`,
		Example: `  berth dev --data-dir ./cluster --without ledger &
  berth serve ledger --config ./cluster/server.yaml`,
		ValidArgs: []string{config.Intake, config.Matcher, config.Ledger, config.Placer, config.Scaler, "all"},
		Args:      cobra.MatchAll(arguments(1, 1), cobra.OnlyValidArgs),
	}
	addConfigFlag(cmd, &file, "server.yaml")
	level, checks := addLogLevelFlag(cmd), addHealthFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var server config.Server
		if err := readConfig(cmd, file, &server); err != nil {
			return err
		}
		if args[0] == config.Scaler && server.Provider == nil {
			return model.Problems{{
				File: file, Path: "provider", Message: "the scaler needs commands that start and stop nodes",
				Hint: "add provider: {start: [PROGRAM, ARGUMENT…], stop: [PROGRAM, ARGUMENT…]}",
			}}
		}
		wanted := func(service string) bool { return args[0] == service || args[0] == "all" }
		log := level.logger()
		stopChecks, err := checks.serve(log)
		if err != nil {
			return err
		}
		defer stopChecks()
		group, ctx := errgroup.WithContext(cmd.Context())
		if wanted(config.Intake) {
			listener, err := net.Listen("tcp", server.Listen)
			if err != nil {
				return fmt.Errorf("listen for HTTP: %w", err)
			}
			ready := func() { log.Info().Str("url", "http://"+listener.Addr().String()).Msg("intake is ready") }
			ctx := checks.Watch(ctx, config.Intake)
			group.Go(func() error { return server.RunIntake(ctx, log, listener, ready) })
		}
		if wanted(config.Placer) {
			listener, err := net.Listen("tcp", cmp.Or(server.GatewayListen, config.DefaultGatewayListen))
			if err != nil {
				return fmt.Errorf("listen for the gateway: %w", err)
			}
			ready := func() { log.Info().Str("gateway_url", "http://"+listener.Addr().String()).Msg("the gateway is ready") }
			ctx := checks.Watch(ctx, config.Placer)
			group.Go(func() error { return server.RunPlacer(ctx, log, listener, ready) })
		}
		if wanted(config.Matcher) {
			ctx := checks.Watch(ctx, config.Matcher)
			group.Go(func() error { return server.RunMatcher(ctx, log) })
		}
		if wanted(config.Ledger) {
			ctx := checks.Watch(ctx, config.Ledger)
			group.Go(func() error { return server.RunLedger(ctx, log) })
		}
		if wanted(config.Scaler) && server.Provider != nil {
			ctx := checks.Watch(ctx, config.Scaler)
			group.Go(func() error { return server.RunScaler(ctx, log) })
		}
		return group.Wait()
	}
	return cmd
}

func addConfigFlag(cmd *cobra.Command, target *string, example string) {
	cmd.Flags().StringVar(target, "config", "", "the config file, such as the "+example+" that berth dev writes")
	_ = cmd.MarkFlagRequired("config") // fails only for a flag that does not exist
}

func readConfig(cmd *cobra.Command, file string, into interface{ Validate() model.Problems }) error {
	name, data, err := readInput(cmd, file, manifest.MaxFileBytes)
	if err != nil {
		return err
	}
	if err := manifest.Decode(name, data, into); err != nil {
		return err
	}
	problems := into.Validate()
	if len(problems) == 0 {
		return nil
	}
	for i := range problems {
		problems[i].File = name
	}
	return problems
}
