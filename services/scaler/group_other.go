//go:build !linux

package scaler

import "syscall"

func dieWithParent(*syscall.SysProcAttr) {}
