//go:build linux

package runner

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/berth-scheduler/berth/internal/cluster"
)

// The supervisor's directory in the data directory, and its files.
const (
	supervisorDir = "supervisor"
	lockFile      = "lock"
	socketFile    = "socket"
	journalFile   = "journal"
	logFile       = "log"
)

// OutputRoot holds the output of every node's tasks, and nothing else.
func OutputRoot(dataDir string) string { return filepath.Join(dataDir, "output") }

// OutputPath is the file that takes a task's stdout and stderr.
func OutputPath(dataDir string, key Key) string {
	const jobsPerDirectory = 10_000
	clusterHash := cluster.HashOf(key.Cluster)
	group := strconv.FormatUint(key.Task.Job.Number()/jobsPerDirectory, 10)
	if index, isChild := key.Task.Job.Index(); isChild {
		group += fmt.Sprintf("/%s-%d", key.Task.Job.Parent(), index/jobsPerDirectory)
	}
	return filepath.Join(OutputRoot(dataDir), fmt.Sprintf("%x", clusterHash[:6]), key.Node, group, key.Task.String()+".log")
}

func nodeWorkdir(dataDir, node string) string { return filepath.Join(dataDir, "nodes", node, "work") }

// ReplaceFile gives a file new content, whole or not at all, and returns once that is on disk.
func ReplaceFile(path string, content []byte) error {
	draft, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(content)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// ErrLocked means that the lock has another holder.
var ErrLocked = errors.New("the file is locked")

// Lock takes a lock that lasts until the file is closed by every process that has it.
func Lock(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return file, nil
}

// Unlock ends a lock at once. After Close alone, a child of this process would have it until its exec.
func Unlock(lock *os.File) {
	_ = unix.Flock(int(lock.Fd()), unix.LOCK_UN)
	_ = lock.Close()
}
