//go:build linux

package runner

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"

	"github.com/berth-scheduler/berth/internal/tunnel"
)

// newRelaySlots leaves half of the descriptors to the tasks, since a relayed connection takes two.
func newRelaySlots() chan struct{} { return make(chan struct{}, min(openFileLimit()/4, 1<<20)) }

// openRelay listens on every interface, so that a copy is still reached when its node's address changes.
func (s *supervisor) openRelay(t *task, gatewayKey string) error {
	for tries := 3; ; tries-- {
		port, err := s.ports.pick()
		if err != nil {
			return err
		}
		// Once it is bound, no pick can give it out.
		delete(s.ports.given, port)
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{Port: port})
		if errors.Is(err, unix.EADDRINUSE) && tries > 1 {
			continue
		} else if err != nil {
			return err
		}
		if t.relay, err = tunnel.Serve(listener, t.port, gatewayKey, s.relaySlots); err != nil {
			return err
		}
		t.Relay.Port, t.Relay.Key = port, t.relay.Public
		return nil
	}
}
