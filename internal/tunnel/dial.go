package tunnel

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
)

// A relay's first byte says whether the copy took the connection. Until then the
// gateway sends nothing, so a request that cannot be repeated is still whole for another copy.
const (
	connected byte = iota + 1
	refused
)

var errRefused = errors.New("the copy behind the relay refused the connection")

// Dial connects to a copy through its relay. Like a plain dial's, any error is a *net.OpError whose Op is "dial".
func (k *Key) Dial(ctx context.Context, address, relayKey string) (net.Conn, error) {
	wire, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn, first := tls.Client(wire, k.config(relayKey)), make([]byte, 1)
	unwatch := context.AfterFunc(ctx, func() { _ = wire.Close() })
	switch _, err = io.ReadFull(conn, first); {
	case !unwatch():
		err = ctx.Err()
	case err != nil:
	case first[0] != connected:
		err = errRefused
	default:
		return conn, nil
	}
	_ = wire.Close()
	return nil, &net.OpError{Op: "dial", Net: "tls", Addr: wire.RemoteAddr(), Err: err}
}

// DialCopy connects to a server on this machine, whether it listens on loopback or only at the address, which is the node's.
func DialCopy(ctx context.Context, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	var first error
	for _, host := range []string{"127.0.0.1", "::1", host} {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host, port))
		if err == nil {
			return conn, nil
		} else if first == nil {
			first = err
		}
	}
	return nil, first
}
