package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/backup"
	"github.com/berth-scheduler/berth/cmd/berth/internal/dev"
	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/internal/cluster"
)

const mostSkippedJobs = 1_000_000_000

func newRestoreCommand() *cobra.Command {
	var options backup.Options
	cmd := &cobra.Command{
		Use:   "restore FILE|-",
		Short: "Put a backup into an empty broker",
		Long: `Check a backup from end to end, and then write it into a broker that is empty, or into a
data directory for berth dev. Stop the services first. Agents may go on: each keeps the
tasks that the backup knows, and kills the others.

What happened after the backup is lost, including the revocation of tokens.`,
		Example: `  berth restore --check monday.backup
  berth restore --config server.yaml monday.backup
  berth restore --data-dir ./cluster monday.backup`,
		Args: arguments(1, 1),
	}
	target, out := addStoreFlags(cmd), addOutputFlag(cmd)
	check := cmd.Flags().Bool("check", false, "only check the file, and say what it holds")
	cmd.Flags().IntVar(&options.SkipJobs, "skip-jobs", 1_000_000, "how many job ids to pass over, so that none given out since the backup is given again")
	cmd.Flags().BoolVar(&options.NodesLost, "nodes-lost", false, "the nodes are gone too: give them up at once, and queue their jobs again")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if target.config == "" && target.dataDir == "" && !*check {
			return usagef("say where to restore it: give a cluster's --config, or a new --data-dir for berth dev")
		}
		if options.SkipJobs < 0 || options.SkipJobs > mostSkippedJobs {
			return usagef("--skip-jobs: %d is not from 0 to %d", options.SkipJobs, mostSkippedJobs)
		}
		content, err := openSeekable(cmd, args[0])
		if err != nil {
			return usagef("%w", err)
		}
		defer func() { _ = content.Close() }()
		file, err := backup.Open(content)
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		if *check {
			return printSummary(cmd, out, "The backup is sound, and has", file.Summary)
		}
		next, err := restoreInto(cmd, target, file, options)
		if err != nil {
			return err
		}
		notef(cmd, "The next job is %s. Tokens that were revoked after the backup work again.", next)
		if file.Secrets > 0 {
			notef(cmd, "The secrets need the old cluster's keys: secret_keys in server.yaml, or secret-keys in the data directory of berth dev.")
		}
		return printSummary(cmd, out, "Restored", file.Summary)
	}
	return cmd
}

func restoreInto(cmd *cobra.Command, target *storeFlags, file *backup.File, options backup.Options) (next cluster.JobID, err error) {
	fill := func(internal, public bus.Target) error {
		return withBroker(cmd.Context(), internal, public, func(into backup.Broker) (err error) {
			next, err = file.Restore(cmd.Context(), into, options)
			return err
		})
	}
	if target.config != "" {
		err = target.useConfig(cmd, fill)
		return next, err
	}
	err = dev.FillStore(target.dataDir, warnings(), func(internal, public bus.Target, fresh bool) error {
		options.NodesLost = options.NodesLost || fresh
		return fill(internal, public)
	})
	return next, err
}

// openSeekable copies a pipe to a file without a name, since a backup is read twice.
func openSeekable(cmd *cobra.Command, path string) (*os.File, error) {
	source := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		info, err := file.Stat()
		if err == nil && info.Mode().IsRegular() {
			return file, nil
		}
		defer func() { _ = file.Close() }()
		if err == nil && info.IsDir() {
			return nil, fmt.Errorf("%s is a directory, and a backup is one file", path)
		}
		source = file
	}
	spool, err := os.CreateTemp("", "berth-restore")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(spool.Name()); err == nil {
		_, err = io.Copy(spool, source)
	}
	if err == nil {
		_, err = spool.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("read %s: %w", path, err), spool.Close())
	}
	return spool, nil
}
