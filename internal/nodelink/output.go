package nodelink

import (
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// OutputRequest asks for a task's output, in which stdout and stderr are merged.
type OutputRequest struct {
	Task   cluster.TaskID `json:"task"`
	Offset int64          `json:"offset"`
	// Wait is how long to wait for output, for the task to start or for it to end, if there is nothing to say yet.
	Wait model.Duration `json:"wait,omitempty"`
}

// MaxOutputBytes bounds the data of one reply.
const MaxOutputBytes = 512 << 10

// OutputReply is the output from the offset on.
type OutputReply struct {
	Data []byte `json:"data,omitempty"`
	// Skipped is how many bytes between the offset and the data the node has dropped, to keep under its cap.
	Skipped int64 `json:"skipped,omitempty"`
	// Size is the length of all the output so far, dropped or not.
	Size int64 `json:"size"`
	// Ended means that the task is over, so Size is final.
	Ended bool `json:"ended,omitempty"`
	// Unknown means that the node has no such task or output.
	Unknown bool   `json:"unknown,omitempty"`
	Error   string `json:"error,omitempty"`
}
