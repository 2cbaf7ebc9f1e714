package harness

import (
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Link is a network path that a test can cut. While it is cut nothing passes and nothing is refused, and
// once it is mended what was sent meanwhile arrives late, as it does when TCP gets through again.
type Link struct {
	t testing.TB

	mu sync.Mutex
	// whole is closed unless the link is cut.
	whole chan struct{}
}

// NewLink returns one that is whole.
func NewLink(t testing.TB) *Link {
	l := &Link{t: t, whole: make(chan struct{})}
	close(l.whole)
	return l
}

// Cut returns what mends the link.
func (l *Link) Cut() (mend func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	whole := make(chan struct{})
	l.whole = whole
	return sync.OnceFunc(func() { close(whole) })
}

func (l *Link) await() bool {
	l.mu.Lock()
	whole := l.whole
	l.mu.Unlock()
	select {
	case <-whole:
		return true
	case <-l.t.Context().Done():
		return false
	}
}

// To returns an address that leads to the target over the link.
func (l *Link) To(target string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(l.t, err)
	l.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go l.relay(near, target)
		}
	}()
	return listener.Addr().String()
}

func (l *Link) relay(near net.Conn, target string) {
	defer func() { _ = near.Close() }()
	if !l.await() {
		return
	}
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go l.carry(near, far)
	l.carry(far, near)
}

func (l *Link) carry(from, to net.Conn) {
	defer func() { _ = to.Close() }()
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := from.Read(buffer)
		if !l.await() {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
