package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/pkg/model"
)

const (
	defaultTimeout = model.Duration(2 * time.Minute)
	// defaultBootTime is what join_timeout allows by default, beyond timeout.
	defaultBootTime = model.Duration(10 * time.Minute)
)

// Provider is how the scaler starts and stops the nodes of managed pools.
// It runs commands on the scaler's machine, so it is no resource, and the API cannot set it.
type Provider struct {
	// Start and Stop are each a program and its arguments.
	Start []string `json:"start"`
	Stop  []string `json:"stop"`
	// Timeout bounds one run of a command, and JoinTimeout the time from asking for a node until it has joined.
	Timeout     *model.Duration `json:"timeout,omitempty"`
	JoinTimeout *model.Duration `json:"join_timeout,omitempty"`
}

func (p *Provider) timeouts() (command, join model.Duration) {
	command = *cmp.Or(p.Timeout, new(defaultTimeout))
	return command, *cmp.Or(p.JoinTimeout, new(command+defaultBootTime))
}

func (p *Provider) validate() model.Problems {
	var ps model.Problems
	checkCommand(&ps, "start", p.Start)
	checkCommand(&ps, "stop", p.Stop)
	checkTimeout(&ps, "timeout", p.Timeout)
	checkTimeout(&ps, "join_timeout", p.JoinTimeout)
	return ps
}

func checkCommand(ps *model.Problems, field string, args []string) {
	if len(args) == 0 || args[0] == "" {
		ps.Add(field, fmt.Sprintf("list a program and its arguments, as in [/etc/berth/provider, %s]", field), "a command is required")
	}
	for i, arg := range args {
		if strings.ContainsRune(arg, 0) {
			ps.Add(fmt.Sprintf("%s[%d]", field, i), "remove it", "an argument cannot hold a NUL character")
		}
	}
}

func checkTimeout(ps *model.Problems, field string, timeout *model.Duration) {
	if timeout != nil && *timeout <= 0 {
		ps.Add(field, "give a longer duration, or leave it out for the default", "it must be more than 0s")
	}
}
