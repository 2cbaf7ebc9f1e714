//go:build linux

package inotify

import (
	"encoding/binary"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Watcher serves any number of waiters from one inotify instance, since a user may have only a few.
type Watcher struct {
	fd   int
	file *os.File

	mu      sync.Mutex
	closed  bool
	waiters map[int]map[chan<- struct{}]bool
}

// New returns a watcher that must be closed.
func New() (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("set up inotify: %w", err)
	}
	w := &Watcher{fd: fd, file: os.NewFile(uintptr(fd), "inotify"), waiters: map[int]map[chan<- struct{}]bool{}}
	go w.read()
	return w, nil
}

// Watch sends to wake, which needs a buffer, whenever one of the events may have happened at path.
// All who watch one path must ask for the same events.
func (w *Watcher) Watch(path string, events uint32, wake chan<- struct{}) (cancel func(), err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil, os.ErrClosed
	}
	watch, err := unix.InotifyAddWatch(w.fd, path, events)
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", path, err)
	}
	if w.waiters[watch] == nil {
		w.waiters[watch] = map[chan<- struct{}]bool{}
	}
	w.waiters[watch][wake] = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.waiters[watch], wake); len(w.waiters[watch]) == 0 && !w.closed {
			delete(w.waiters, watch)
			// The kernel has already dropped the watch of a deleted file.
			_, _ = unix.InotifyRmWatch(w.fd, uint32(watch))
		}
	}, nil
}

// Close ends every watch.
func (w *Watcher) Close() {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	_ = w.file.Close()
}

func (w *Watcher) read() {
	buffer := make([]byte, 16<<10)
	for {
		size, err := w.file.Read(buffer)
		if err != nil {
			return
		}
		w.mu.Lock()
		for events := buffer[:size]; len(events) >= unix.SizeofInotifyEvent; {
			watch, nameSize := int(int32(binary.NativeEndian.Uint32(events))), binary.NativeEndian.Uint32(events[12:])
			events = events[unix.SizeofInotifyEvent+nameSize:]
			if overflowed := watch < 0; overflowed {
				for each := range w.waiters {
					w.wake(each)
				}
			}
			w.wake(watch)
		}
		w.mu.Unlock()
	}
}

func (w *Watcher) wake(watch int) {
	for waiter := range w.waiters[watch] {
		select {
		case waiter <- struct{}{}:
		default:
		}
	}
}
