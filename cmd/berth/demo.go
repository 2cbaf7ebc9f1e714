package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/demo"
)

func newDemoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a guided run on a temporary cluster",
		Long: `Start a temporary cluster on loopback, and show preferences, waiting, events,
budgets, preemption and the loss of a zone on it. The GPUs are simulated; the
jobs and the servers are real processes.

Each step checks its result, and the demo fails if one is not as described.
The cluster, its jobs and its files are gone when the command ends.`,
		Example: `  berth demo
  berth demo --stay`,
		Args: arguments(0, 0),
	}
	stay := cmd.Flags().Bool("stay", false, "keep the cluster up afterwards, until Ctrl-C")
	level := addLogLevelFlag(cmd)
	level.level = zerolog.ErrorLevel
	cmd.Flag("log-level").DefValue = level.String()
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// A closed terminal or pipe must not end the process before it has cleaned up.
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
		defer stop()
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		return demo.Run(ctx, demo.Options{Out: cmd.OutOrStdout(), Stay: *stay, Log: level.logger()})
	}
	return cmd
}

func newDemoServerCommand() *cobra.Command {
	return &cobra.Command{
		Use: demo.ServerCommand, Hidden: true, Short: "Answer HTTP on $PORT, for the demo", Example: "  PORT=8080 berth " + demo.ServerCommand, Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return demo.Serve(cmd.Context()) },
	}
}
