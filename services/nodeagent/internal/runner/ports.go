//go:build linux

package runner

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// portRange includes both ends.
type portRange struct{ first, last int }

// taskPorts leave out the low ports of common services, PyTorch's defaults, Kubernetes' node ports and the usual ephemeral range.
var taskPorts = []portRange{{10_000, 28_999}, {61_000, 65_535}}

// fewPorts is too small a choice to keep two supervisors on one machine apart.
const fewPorts = 1000

// portPicker finds ports for tasks to listen on. It cannot hold one for its task, whose bind would then fail.
type portPicker struct {
	candidates []int
	// given has the ports of live tasks, which may have yet to bind them.
	given map[int]bool
}

// ephemeralPorts are those that the kernel gives to outgoing connections, at any moment.
func ephemeralPorts() portRange {
	var ports portRange
	setting, _ := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	_, _ = fmt.Sscan(string(setting), &ports.first, &ports.last)
	return ports
}

// newPortPicker avoids the ephemeral ports, unless they leave next to nothing.
func newPortPicker(ephemeral portRange) *portPicker {
	var all []int
	for _, ports := range taskPorts {
		for port := ports.first; port <= ports.last; port++ {
			all = append(all, port)
		}
	}
	candidates := slices.DeleteFunc(slices.Clone(all), func(port int) bool { return port >= ephemeral.first && port <= ephemeral.last })
	if len(candidates) < fewPorts {
		candidates = all
	}
	return &portPicker{candidates: candidates, given: map[int]bool{}}
}

// pick must not run during a fork, as the child would keep the probed port bound until its exec.
func (p *portPicker) pick() (int, error) {
	start := rand.IntN(len(p.candidates))
	for i := range p.candidates {
		port := p.candidates[(start+i)%len(p.candidates)]
		if p.given[port] {
			continue
		}
		if err := probe(port); err == nil {
			p.given[port] = true
			return port, nil
		} else if !errors.Is(err, unix.EADDRINUSE) && !errors.Is(err, unix.EACCES) {
			return 0, err
		}
	}
	return 0, fmt.Errorf("all %d that Berth gives out are in use", len(p.candidates))
}

// probe binds the port on every address. Without SO_REUSEADDR, it works only if any program's bind would.
func probe(port int) error {
	var address unix.Sockaddr = &unix.SockaddrInet6{Port: port}
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	} else {
		address = &unix.SockaddrInet4{Port: port}
		if fd, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
			return err
		}
	}
	defer func() { _ = unix.Close(fd) }()
	return unix.Bind(fd, address)
}
