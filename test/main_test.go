// Package test drives the built berth binary, as users do.
package test

import (
	"testing"

	"github.com/berth-scheduler/berth/test/internal/harness"
)

func TestMain(m *testing.M) {
	serveIfCopy()
	harness.Main(m)
}
