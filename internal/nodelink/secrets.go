package nodelink

import (
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// SecretsRequest asks for the secrets of a task that the node is about to start. For any other
// task there is no reply, since a matcher that knows of no such task may be a deposed one.
type SecretsRequest struct {
	Cluster string         `json:"cluster"`
	Task    cluster.TaskID `json:"task"`
}

// Secrets is the reply to a SecretsRequest.
type Secrets struct {
	// Env is in base64, so that its size does not depend on what JSON would escape.
	Env   map[string][]byte    `json:"env,omitempty"`
	Login *model.RegistryLogin `json:"login,omitempty"`
	// Failure says why the task cannot have them.
	Failure string `json:"failure,omitempty"`
}
