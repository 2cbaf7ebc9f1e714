//go:build linux

package nodeagent

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth/internal/cluster"
)

func TestASimulatedShareGetsTheVariablesOfMPS(t *testing.T) {
	r := newRig(t)
	r.startAgent()
	const list = "env | grep ^CUDA_MPS | sort"
	capped, plain, whole := r.script(1, list), r.script(2, list), r.script(3, list)
	card := cluster.WholeCard(&testNode.Hardware)
	capped.Shared, capped.GPUCompute, capped.Slot.GPUs, capped.Slot.Share = true, 30, []int{2}, card/4
	plain.Shared, plain.Slot.GPUs, plain.Slot.Share = true, []int{2}, card/2
	whole.Slot.GPUs, whole.Slot.Share = []int{1}, card
	r.place(capped, plain, whole)
	for job := range uint64(3) {
		r.ended(job + 1)
	}
	pipe := "CUDA_MPS_PIPE_DIRECTORY=" + r.dataDir + "/nodes/gpu.a/mps/2"
	assert.Equal(t, []string{"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=30", "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0=256M", pipe}, strings.Fields(r.output(1)))
	assert.Equal(t, []string{"CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0=512M", pipe}, strings.Fields(r.output(2)))
	assert.Empty(t, r.output(3))
}
