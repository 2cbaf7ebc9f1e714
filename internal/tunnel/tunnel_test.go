package tunnel

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// path is a gateway's key, a relay, and the listener of the server behind it.
type path struct {
	t       *testing.T
	gateway *Key
	relay   *Relay
	server  net.Listener
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func randomKey(t *testing.T) *Key {
	key, err := NewKey(nil)
	require.NoError(t, err)
	return key
}

func newPath(t *testing.T, slots int) *path {
	p := &path{t: t, gateway: randomKey(t), server: listen(t)}
	var err error
	p.relay, err = Serve(listen(t), p.server.Addr().(*net.TCPAddr).Port, p.gateway.Public, make(chan struct{}, slots))
	require.NoError(t, err)
	return p
}

func (p *path) address() string { return p.relay.listener.Addr().String() }

// open returns the gateway's end of a connection, and the server's.
func (p *path) open(address string) (*tls.Conn, *net.TCPConn) {
	near, err := p.gateway.Dial(p.t.Context(), address, p.relay.Public)
	require.NoError(p.t, err)
	far, err := p.server.Accept()
	require.NoError(p.t, err)
	p.t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return near.(*tls.Conn), far.(*net.TCPConn)
}

func (p *path) requireFailedDial(own *Key, expected, reason string) {
	p.t.Helper()
	_, err := own.Dial(p.t.Context(), p.address(), expected)
	var failed *net.OpError
	require.ErrorAs(p.t, err, &failed)
	require.Equal(p.t, "dial", failed.Op)
	require.ErrorContains(p.t, err, reason)
}

type halfCloser interface {
	io.ReadWriter
	CloseWrite() error
}

// say sends a text and an end, and checks that both arrive.
func say(t *testing.T, from, to halfCloser, text string) {
	t.Helper()
	_, err := io.WriteString(from, text)
	require.NoError(t, err)
	require.NoError(t, from.CloseWrite())
	heard, err := io.ReadAll(to)
	require.NoError(t, err)
	assert.Equal(t, text, string(heard))
}

func TestEitherEndMayFinishFirstAndOpenConnectionsOutliveTheRelay(t *testing.T) {
	p := newPath(t, 2)
	near, far := p.open(p.address())
	say(t, near, far, "question")
	say(t, far, near, "answer")

	near, far = p.open(p.address())
	p.relay.Close()
	say(t, far, near, "greeting")
	say(t, near, far, "reply")
}

func TestAResetIsNotTakenForTheEndOfAReply(t *testing.T) {
	p := newPath(t, 1)
	near, far := p.open(p.address())
	require.NoError(t, far.SetLinger(0))
	require.NoError(t, far.Close())
	_, err := io.ReadAll(near)
	require.ErrorIs(t, err, syscall.ECONNRESET)
}

func TestNeitherDirectionIsReadableOnTheWire(t *testing.T) {
	p, tap := newPath(t, 1), listen(t)
	var inward, outward bytes.Buffer
	var tapping sync.WaitGroup
	tapping.Go(func() {
		near, err := tap.Accept()
		if !assert.NoError(t, err) {
			return
		}
		defer func() { _ = near.Close() }()
		if far, err := net.Dial("tcp", p.address()); assert.NoError(t, err) {
			defer func() { _ = far.Close() }()
			tapping.Go(func() { _, _ = io.Copy(io.MultiWriter(&inward, far), near) })
			_, _ = io.Copy(io.MultiWriter(&outward, near), far)
		}
	})
	near, far := p.open(tap.Addr().String())
	assert.EqualValues(t, tls.VersionTLS13, near.ConnectionState().Version)
	text := strings.Repeat("a private prompt ", 500)
	say(t, near, far, text)
	say(t, far, near, text)
	tapping.Wait()
	for _, seen := range []string{inward.String(), outward.String()} {
		assert.Greater(t, len(seen), len(text))
		assert.NotContains(t, seen, "private")
	}
}

func TestWhateverKeepsAConnectionFromTheServerIsAFailedDial(t *testing.T) {
	p, other := newPath(t, 8), randomKey(t)
	p.requireFailedDial(other, p.relay.Public, "bad certificate")
	p.requireFailedDial(p.gateway, other.Public, errWrongKey.Error())
	p.relay.Trust(other.Public)
	p.requireFailedDial(p.gateway, p.relay.Public, "bad certificate")
	require.NoError(t, p.server.Close())
	p.requireFailedDial(other, p.relay.Public, errRefused.Error())

	full := newPath(t, 1)
	full.open(full.address())
	full.requireFailedDial(full.gateway, full.relay.Public, "dial tls")
}
