//go:build linux

package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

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

// openOutput creates the file and its directories as needed.
func openOutput(path string, flags int) (int, error) {
	flags |= unix.O_CREAT | unix.O_APPEND | unix.O_CLOEXEC
	fd, err := unix.Open(path, flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
			fd, err = unix.Open(path, flags, 0o600)
		}
	}
	return fd, err
}

// appendNote adds one line of Berth's own to a task's output.
func appendNote(path, text string) error {
	fd, err := openOutput(path, unix.O_RDWR)
	if err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	file := os.NewFile(uintptr(fd), path)
	line := "berth: " + strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text) + "\n"
	if info, err := file.Stat(); err == nil && info.Size() > 0 {
		var last [1]byte
		if _, err := file.ReadAt(last[:], info.Size()-1); err == nil && last[0] != '\n' {
			line = "\n" + line
		}
	}
	_, err = file.WriteString(line)
	return errors.Join(err, file.Close())
}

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
