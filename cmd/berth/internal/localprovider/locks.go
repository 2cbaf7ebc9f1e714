package localprovider

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A wait for a lock cannot be interrupted, so it is asked for again and again.
const lockRetry = 10 * time.Millisecond

func tryLock(file *os.File) (bool, error) {
	switch err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return true, nil
}

// unlock is surer than closing the file, of which a child that is being forked has a copy.
func unlock(file *os.File) error { return unix.Flock(int(file.Fd()), unix.LOCK_UN) }

// awaitLock calls refused after each try that fails.
func awaitLock(ctx context.Context, file *os.File, refused func()) error {
	for {
		if locked, err := tryLock(file); locked || err != nil {
			return err
		}
		refused()
		select {
		case <-time.After(lockRetry):
		case <-ctx.Done():
			return fmt.Errorf("wait for the process that has locked %s: %w", file.Name(), ctx.Err())
		}
	}
}

// killReaders kills the processes that have the file as their stdin.
func killReaders(file *os.File) {
	path, err := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", file.Fd()))
	if err != nil {
		return
	}
	reads := func(pid int) bool {
		stdin, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/0", pid))
		return stdin == path
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || !reads(pid) {
			continue
		}
		// The handle names one process for good, so a second look after taking it rules out a reused pid.
		if process, err := os.FindProcess(pid); err == nil {
			if reads(pid) {
				_ = process.Kill()
			}
			_ = process.Release()
		}
	}
}
