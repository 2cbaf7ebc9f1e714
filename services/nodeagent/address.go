//go:build linux

package nodeagent

import (
	"errors"
	"net/netip"

	"github.com/nats-io/nats.go"
)

// followAddress gives each node that has no address of its own the one from which the broker is reached.
func (a *agent) followAddress(nc *nats.Conn) error {
	local, err := netip.ParseAddrPort(nc.LocalAddr())
	if err != nil {
		return errors.New("there is no connection to the broker")
	}
	// A zone names an interface of this machine, which means nothing on another.
	address := local.Addr().Unmap().WithZone("").String()
	for _, n := range a.nodes {
		n.mu.Lock()
		if !n.ownAddress && n.spec.Address != address {
			n.spec.Address = address
			n.askForFullOrders()
		}
		n.mu.Unlock()
	}
	return nil
}
