//go:build linux

package runner

import (
	"context"
	"encoding/json"
	"os"
	"strings"

	"github.com/berth-scheduler/berth/services/nodeagent/internal/docker"
)

// The labels of a task's container. The first two say whose it is: agents in containers of their own may share an engine and a path.
const (
	labelDataDir = "berth.data-dir"
	labelHost    = "berth.host"
	labelTask    = "berth.task"
	labelGuard   = "berth.guard"
)

func ownerLabels(dataDir string) map[string]string {
	host, _ := os.Hostname()
	return map[string]string{labelDataDir: dataDir, labelHost: host}
}

func taskLabels(dataDir string, r *record) map[string]string {
	labels := ownerLabels(dataDir)
	key, _ := json.Marshal(r.Key)
	guard, _ := json.Marshal(r.Guard)
	labels[labelTask], labels[labelGuard] = string(key), string(guard)
	return labels
}

// containerName is unique, so that nothing done by name can reach another's container.
func containerName(r *record) string {
	return "berth-" + strings.ReplaceAll(r.Task.String(), ":", "_") + "-" + strings.ToLower(r.Marker[:12])
}

// Containers lists the tasks of this data directory that have a container, running or not.
func (c *Client) Containers(ctx context.Context, engine docker.Engine) ([]Key, error) {
	records, err := listContainers(ctx, engine, c.dataDir)
	keys := make([]Key, len(records))
	for i, r := range records {
		keys[i] = r.Key
	}
	return keys, err
}

// RemoveStrays kills and removes this data directory's containers that belong to no live task.
func (c *Client) RemoveStrays(engine docker.Engine) {
	c.requests.put(request{Op: opRemoveStrays, Engine: engine})
}

// listContainers returns what their labels say of them.
func listContainers(ctx context.Context, engine docker.Engine, dataDir string) (records []record, err error) {
	listed, err := engine.List(ctx, ownerLabels(dataDir))
	for id, labels := range listed {
		r := record{Container: containerRef{Engine: engine, Name: id}}
		if json.Unmarshal([]byte(labels[labelTask]), &r.Key) == nil && json.Unmarshal([]byte(labels[labelGuard]), &r.Guard) == nil {
			records = append(records, r)
		}
	}
	return records, err
}

// removeStrays lists before it looks at the tasks, which are live before their containers are made.
func (s *supervisor) removeStrays(engine docker.Engine) {
	if s.removingStrays {
		return
	}
	s.removingStrays = true
	s.chore(func() {
		defer s.await(func() { s.removingStrays = false })
		ctx, cancel := context.WithTimeout(context.Background(), enginePatience)
		defer cancel()
		// The agent asks again if this fails.
		records, _ := listContainers(ctx, engine, s.dataDir)
		for _, r := range records {
			var keep bool
			// With the directory removed, the containers may be those of a new one in its place.
			if s.await(func() { keep = s.live[r.Key] != nil || s.removed }); !keep {
				stray := &container{containerRef: r.Container, supervisor: s, task: &task{record: r}}
				stray.destroy(false)
			}
		}
	})
}
