package dev

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rs/zerolog"

	"github.com/berth-scheduler/berth/internal/bus"
)

// errInUse is wrapped by the refusal of a data directory that a running berth dev has.
var errInUse = errors.New("another berth dev is using")

// UseStore gives use the broker of a data directory: that of the berth dev which runs there, or else one of its own.
func UseStore(path string, log zerolog.Logger, use func(internal, public bus.Target) error) error {
	if !exists(filepath.Join(path, brokerDir)) {
		return fmt.Errorf("%s is not the data directory of a berth dev", path)
	}
	dir, err := openDataDir(path)
	if errors.Is(err, errInUse) {
		m, err := (&dataDir{path: path}).recall()
		if err != nil {
			return err
		}
		target := func(user, password string) bus.Target {
			return bus.Target{URL: bus.Address{Hosts: []string{m.NATSListen}, User: user, Password: password}.URL()}
		}
		return use(target(bus.ServiceUser, m.Passwords.Service), target(bus.PublicUser, m.Passwords.Public))
	}
	if err != nil {
		return err
	}
	defer dir.close()
	return withBroker(dir.join(brokerDir), log, use)
}

// FillStore gives fill an empty broker, whose store becomes the data directory's if it succeeds.
// Fresh means that no agent which knew the cluster can reach it there.
func FillStore(path string, log zerolog.Logger, fill func(internal, public bus.Target, fresh bool) error) error {
	occupied := fmt.Errorf("%s holds a cluster already: choose another --data-dir, or stop berth dev and move %s away", path, filepath.Join(path, brokerDir))
	if exists(filepath.Join(path, brokerDir)) {
		return occupied
	}
	dir, err := openDataDir(path)
	if err != nil {
		return err
	}
	defer dir.close()
	draft := dir.join(brokerDir + ".restoring")
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	fresh := !exists(dir.join(memoryFile)) && !exists(dir.join(agentDir))
	err = withBroker(draft, log, func(internal, public bus.Target) error { return fill(internal, public, fresh) })
	if err == nil {
		err = os.Rename(draft, dir.join(brokerDir))
	}
	return errors.Join(err, os.RemoveAll(draft))
}

func withBroker(store string, log zerolog.Logger, use func(internal, public bus.Target) error) error {
	broker, err := bus.StartBroker(bus.BrokerConfig{StoreDir: store, Listen: "127.0.0.1:0", Passwords: bus.NewPasswords(), Log: log})
	if err != nil {
		return err
	}
	defer broker.Stop()
	return use(broker.Service(), broker.Public())
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
