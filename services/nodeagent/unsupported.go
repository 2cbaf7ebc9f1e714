//go:build !linux

package nodeagent

import (
	"context"
	"errors"
	"runtime"

	"github.com/berth-scheduler/berth/pkg/model"
)

var errNeedsLinux = errors.New("the node agent needs Linux, and this is " + runtime.GOOS)

func run(context.Context, Config) error { return errNeedsLinux }

func localNode() (model.NodeSpec, error) { return model.NodeSpec{}, errNeedsLinux }

func supervise() {}

func doctor(context.Context, Config) []Check {
	return []Check{{Name: "system", Status: statusFailed, Detail: errNeedsLinux.Error()}}
}
