//go:build linux

package mps

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// DefaultPipe is where every CUDA process looks for a daemon, unless it is told otherwise. Berth never starts one there.
const DefaultPipe = "/tmp/nvidia-mps"

// DefaultRoot holds the pipe directories. They cannot be in the data directory, whose path may be long and is closed to other users.
func DefaultRoot() string {
	if os.Geteuid() == 0 && unix.Access("/run", unix.W_OK) == nil {
		return "/run/berth-mps"
	}
	return "/tmp/berth-mps-" + strconv.Itoa(os.Geteuid())
}

// PipeFor names a card's pipe directory. The owner keeps two agents on one machine apart.
func PipeFor(root, owner, uuid string) string {
	return filepath.Join(root, fmt.Sprintf("%.6x", sha256.Sum256([]byte(owner+" "+uuid))))
}

// Serves reports whether a daemon, of anyone's, seems to be in a pipe directory.
func Serves(pipe string) bool {
	_, err := os.Stat(filepath.Join(pipe, "control"))
	return err == nil
}

// preparePipe empties the directory, and keeps the directory itself, since containers mount it.
func preparePipe(pipe string) error {
	for _, dir := range []string{filepath.Dir(pipe), pipe} {
		if err := makeOpenDir(dir); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(pipe)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(pipe, entry.Name())))
	}
	return err
}

// RemovePipe removes the pipe directory, unless a daemon is recorded.
func (d *Daemon) RemovePipe() error {
	if root, err := os.Lstat(filepath.Dir(d.pipe)); err == nil && isOwnDir(root) && !d.Recorded() {
		return os.RemoveAll(d.pipe)
	}
	return nil
}

func isOwnDir(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.IsDir() && int(stat.Uid) == os.Geteuid()
}

// makeOpenDir makes a directory that all users can enter. It refuses one that another user has put there, as anyone can in /tmp.
func makeOpenDir(dir string) error {
	const open = 0o755
	if err := os.Mkdir(dir, open); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !isOwnDir(info) {
		return fmt.Errorf("%s is not a directory of the agent's user; name another as gpus.mps_directory", dir)
	}
	if info.Mode().Perm()&open == open {
		return nil
	}
	return os.Chmod(dir, info.Mode()|open)
}
