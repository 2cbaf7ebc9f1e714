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
	t         testing.TB
	out, back lane
}

// lane is one direction of a link.
type lane struct {
	mu sync.Mutex
	// mended is nil unless the lane has been cut.
	mended chan struct{}
}

func (l *lane) cut() (mend func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	mended := make(chan struct{})
	l.mended = mended
	return sync.OnceFunc(func() { close(mended) })
}

// NewLink returns one that is whole.
func NewLink(t testing.TB) *Link { return &Link{t: t} }

// Cut returns what mends the link.
func (l *Link) Cut() (mend func()) {
	out, back := l.out.cut(), l.back.cut()
	return func() { out(); back() }
}

// Mute cuts only what the near end sends.
func (l *Link) Mute() (mend func()) { return l.out.cut() }

func (l *Link) await(way *lane) bool {
	way.mu.Lock()
	mended := way.mended
	way.mu.Unlock()
	if mended == nil {
		return true
	}
	select {
	case <-mended:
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
	if !l.await(&l.out) {
		return
	}
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go l.carry(&l.out, near, far)
	l.carry(&l.back, far, near)
}

func (l *Link) carry(way *lane, from, to net.Conn) {
	defer func() { _ = to.Close() }()
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := from.Read(buffer)
		if !l.await(way) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
