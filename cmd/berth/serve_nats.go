package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rs/zerolog"

	"github.com/berth-scheduler/berth/cmd/berth/internal/config"
	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/internal/disk"
	"github.com/berth-scheduler/berth/internal/health"
	"github.com/berth-scheduler/berth/pkg/model"
)

// serveNATS runs one server of the broker until ctx ends.
func serveNATS(ctx context.Context, file string, server *config.Server, flags config.BrokerFlags, log zerolog.Logger) error {
	if server.Broker == nil {
		return model.Problems{{
			File: file, Path: "broker", Message: "the file has no broker section, so it is for NATS servers that are run in another way",
			Hint: "berth init writes a file that has one",
		}}
	}
	health.Of(ctx).Set(health.Unready("opening the streams"))
	settings, err := server.BrokerConfig(flags, config.Named(log, config.NATS))
	if err != nil {
		return err
	}
	store, err := lockStore(settings.StoreDir)
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()
	broker, err := bus.StartBroker(settings)
	if err != nil {
		return err
	}
	defer broker.Stop()
	health.Of(ctx).Ask(broker.Condition)
	settings.Log.Info().Str("address", broker.Address()).Str("directory", settings.StoreDir).Msg("the broker takes connections")
	<-ctx.Done()
	return nil
}

// lockStore keeps a second server from a store, which it would set about repairing while the first writes to it.
func lockStore(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the broker's directory: %w", err)
	}
	store, err := disk.Lock(dir, os.O_RDONLY)
	if errors.Is(err, disk.ErrLocked) {
		return nil, fmt.Errorf("another NATS server is using %s: stop it, or give another --name or --data-dir", dir)
	} else if err != nil {
		return nil, fmt.Errorf("open the broker's directory: %w", err)
	}
	return store, nil
}
