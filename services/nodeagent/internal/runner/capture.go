//go:build linux

package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-scheduler/berth/services/nodeagent/internal/output"
)

// writeRetry is how often output that the disk refused is offered again.
const writeRetry = 250 * time.Millisecond

// copySlots bounds the threads and descriptors that a slow disk can tie up.
var copySlots = make(chan struct{}, 8)

// capture copies a task's pipe to its output file. A task that was given the
// file itself would empty it by opening /dev/stderr, as shell scripts do.
type capture struct {
	pipe     *os.File
	fd       int
	path     string
	capBytes int64

	mu sync.Mutex
	// refused has left the pipe, and is not in the file yet. Until it is, the pipe fills and holds the task back.
	refused []byte
	closed  bool
}

// openPipe returns both ends, and what a process's descriptor of either links to in /proc.
func openPipe() (readEnd, writeEnd int, link string, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return 0, 0, "", err
	}
	// Only the read end: programs expect their writes to wait.
	_, err = unix.FcntlInt(uintptr(ends[0]), unix.F_SETFL, unix.O_NONBLOCK)
	var stat unix.Stat_t
	if err = errors.Join(err, unix.Fstat(ends[0], &stat)); err != nil {
		return 0, 0, "", errors.Join(err, unix.Close(ends[0]), unix.Close(ends[1]))
	}
	return ends[0], ends[1], fmt.Sprintf("pipe:[%d]", stat.Ino), nil
}

// startCapture takes over a read end that does not block.
func startCapture(readEnd int, path string, capBytes int64) *capture {
	c := &capture{pipe: os.NewFile(uintptr(readEnd), "pipe"), fd: readEnd, path: path, capBytes: capBytes}
	go c.follow()
	return c
}

// follow copies until the pipe has no writer left, or the capture is closed.
func (c *capture) follow() {
	for c.awaitData() {
		for {
			copySlots <- struct{}{}
			c.mu.Lock()
			err := c.drain()
			c.mu.Unlock()
			<-copySlots
			if err == nil {
				break
			}
			time.Sleep(writeRetry)
		}
	}
}

// awaitData waits in the runtime's poller, so that a quiet task costs no thread.
func (c *capture) awaitData() (more bool) {
	conn, err := c.pipe.SyscallConn()
	if err != nil {
		return false
	}
	state := []unix.PollFd{{Fd: int32(c.fd), Events: unix.POLLIN}}
	err = conn.Read(func(uintptr) bool {
		for {
			if ready, err := unix.Poll(state, 0); !errors.Is(err, unix.EINTR) {
				return ready != 0
			}
		}
	})
	return err == nil && state[0].Revents != unix.POLLHUP
}

// drain copies what has been written so far and no more, so a task that never pauses cannot keep it. The caller holds mu.
func (c *capture) drain() error {
	if c.closed {
		return nil
	}
	if err := c.write(c.refused); err != nil {
		return err
	}
	waiting, err := unix.IoctlGetInt(c.fd, unix.TIOCINQ)
	if err != nil || waiting == 0 {
		return err
	}
	data := make([]byte, waiting)
	read, err := unix.Read(c.fd, data)
	if err != nil {
		return err
	}
	return c.write(data[:read])
}

func (c *capture) write(data []byte) (err error) {
	if c.refused, err = output.Append(c.path, data, c.capBytes); err == nil || errors.Is(err, fs.ErrNotExist) {
		// Whoever deleted the file does not want the output.
		c.refused = nil
		return nil
	}
	return err
}

// note puts a line of Berth's own after all that the task has written.
func (c *capture) note(text string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.drain(); err != nil {
		return err
	}
	return output.Note(c.path, text, c.capBytes)
}

// close makes the file final. It does not wait for the pipe's end, which a process outside the task may be holding.
func (c *capture) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.drain()
	c.closed = true
	return errors.Join(err, c.pipe.Close())
}
