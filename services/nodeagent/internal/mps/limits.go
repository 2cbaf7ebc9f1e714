// Package mps shares a card among tasks through NVIDIA's Multi-Process Service, with one control daemon for each card.
package mps

import (
	"fmt"
	"strconv"

	"github.com/berth-scheduler/berth/pkg/model"
)

// PipeVariable is the only way to choose a daemon, for the daemon itself, its control tool and its clients.
const PipeVariable = "CUDA_MPS_PIPE_DIRECTORY"

// ClientEnvironment makes a process that sees one card a client of that card's daemon. A zero limit is left out.
func ClientEnvironment(pipe string, memory model.Size, computePercent int) map[string]string {
	env := map[string]string{PipeVariable: pipe}
	if memory > 0 {
		// Some drivers ignore a limit that is keyed by UUID. Client and server both know the card as 0.
		env["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] = fmt.Sprintf("0=%dM", int64(memory))
	}
	if computePercent > 0 {
		env["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] = strconv.Itoa(computePercent)
	}
	return env
}
