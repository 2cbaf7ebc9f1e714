//go:build linux && !cgo

package gpu

import "errors"

func openLibrary() (library, answer) { return nil, answer{Down: NeedsCgo} }

func openCUDA() (allocate func(bytes uint64) int, err error) { return nil, errors.New(NeedsCgo) }
