//go:build race

package faults

// A run has one goroutine, so the race detector would only slow the seeds down.
const defaultSeeds = 20
