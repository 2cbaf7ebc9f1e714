package main

import (
	"context"
	"net"
	"net/netip"
)

// useNameserver makes this process, and none that it starts, ask one DNS server in place of the machine's. It does nothing for "".
func useNameserver(address string) error {
	if address == "" {
		return nil
	}
	const dnsPort = 53
	ip, err := netip.ParseAddr(address)
	if err != nil {
		return usagef("--nameserver: %q is not an IP address", address)
	}
	server := netip.AddrPortFrom(ip, dnsPort).String()
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server)
	}}
	return nil
}
