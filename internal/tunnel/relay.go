package tunnel

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// openTimeout bounds how long a stranger can hold a connection.
	openTimeout = 5 * time.Second
	acceptPause = 50 * time.Millisecond
	// recordBytes is the most that one TLS record holds.
	recordBytes = 16 << 10
)

// Relay passes the gateways' connections on to one port of this machine.
type Relay struct {
	// Public is the key that a gateway must expect. Its private half is only ever in memory.
	Public string

	key      *Key
	config   atomic.Pointer[tls.Config]
	listener net.Listener
	port     string
}

// Serve takes over a TCP listener. Each connection holds a place in slots, which relays may share; one that finds none is closed.
func Serve(listener net.Listener, port int, gatewayKey string, slots chan struct{}) (*Relay, error) {
	key, err := NewKey(nil)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	r := &Relay{Public: key.Public, key: key, listener: listener, port: strconv.Itoa(port)}
	r.Trust(gatewayKey)
	go r.accept(slots)
	return r, nil
}

// Trust replaces the key that new connections must have.
func (r *Relay) Trust(gatewayKey string) { r.config.Store(r.key.config(gatewayKey)) }

// Close takes no more connections. Those that are open go on, so that what a copy wrote before it exited still arrives.
func (r *Relay) Close() { _ = r.listener.Close() }

func (r *Relay) accept(slots chan struct{}) {
	for {
		wire, err := r.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		select {
		case slots <- struct{}{}:
			go func() {
				r.serve(wire.(*net.TCPConn))
				<-slots
			}()
		default:
			_ = wire.Close()
		}
	}
}

func (r *Relay) serve(wire *net.TCPConn) {
	defer func() { _ = wire.Close() }()
	ctx, cancel := context.WithTimeout(context.Background(), openTimeout)
	defer cancel()
	gateway := tls.Server(wire, r.config.Load())
	if gateway.HandshakeContext(ctx) != nil {
		return
	}
	// This is the node's address as it is now, and on this side of any NAT.
	host, _, _ := net.SplitHostPort(wire.LocalAddr().String())
	server, err := DialCopy(ctx, net.JoinHostPort(host, r.port))
	if err != nil {
		_, _ = gateway.Write([]byte{refused})
		return
	}
	defer func() { _ = server.Close() }()
	if _, err := gateway.Write([]byte{connected}); err == nil {
		join(gateway, wire, server.(*net.TCPConn))
	}
}

// join carries both directions until both have ended. An end is passed on as an end, and a break as a break.
func join(gateway *tls.Conn, wire, server *net.TCPConn) {
	reset := func() {
		for _, conn := range []*net.TCPConn{wire, server} {
			_ = conn.SetLinger(0)
			_ = conn.Close()
		}
	}
	var inward sync.WaitGroup
	defer inward.Wait()
	inward.Go(func() {
		// A failed write is no reason to reset: a server may answer, and close, before it has read the whole request.
		if err := carry(server, gateway); errors.Is(err, io.EOF) {
			_ = server.CloseWrite()
		} else if err != nil {
			reset()
		}
	})
	if errors.Is(carry(gateway, server), io.EOF) {
		// The gateway reads this as it would TLS's own notice, which gives up on a reader that is 5 s behind.
		_ = wire.CloseWrite()
	} else {
		reset()
	}
}

// carry copies until a read fails, and returns that error. It returns nil if a write fails first.
func carry(to io.Writer, from io.Reader) (readErr error) {
	for buffer := make([]byte, recordBytes); readErr == nil; {
		var n int
		if n, readErr = from.Read(buffer); n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				readErr = nil
				break
			}
		}
	}
	return readErr
}
