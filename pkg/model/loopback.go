package model

import (
	"net"
	"strings"
)

// IsLoopback reports whether a host name or address can only mean this machine. Links to any other need TLS.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
