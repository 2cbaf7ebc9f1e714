//go:build linux && !cgo

package gpu

import "errors"

const needsCgo = "this build of Berth cannot load NVIDIA's libraries: build it with CGO_ENABLED=1"

func openLibrary() (library, answer) { return nil, answer{Down: needsCgo} }

func openCUDA() (allocate func(bytes uint64) int, err error) { return nil, errors.New(needsCgo) }
