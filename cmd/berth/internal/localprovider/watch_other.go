//go:build !linux

package localprovider

import "context"

// UntilRemoved watches nothing, since an agent needs Linux.
func UntilRemoved(parent context.Context, _ string) (context.Context, error) { return parent, nil }
