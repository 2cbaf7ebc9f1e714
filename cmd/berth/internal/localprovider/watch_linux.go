package localprovider

import (
	"context"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// UntilRemoved returns a context that ends when a node's file is deleted,
// so that no agent outlives the directory in which it could be found.
func UntilRemoved(parent context.Context, path string) (context.Context, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", path, err)
	}
	events := os.NewFile(uintptr(fd), "inotify")
	if _, err := unix.InotifyAddWatch(fd, path, unix.IN_DELETE_SELF); err != nil {
		_ = events.Close()
		return nil, fmt.Errorf("watch %s: %w", path, err)
	}
	ctx, cancel := context.WithCancel(parent)
	context.AfterFunc(ctx, func() { _ = events.Close() })
	go func() {
		defer cancel()
		_, _ = events.Read(make([]byte, unix.SizeofInotifyEvent))
	}()
	return ctx, nil
}
