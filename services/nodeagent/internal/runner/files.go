//go:build linux

package runner

import (
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/berth-scheduler/berth/internal/cluster"
)

// The supervisor's directory in the data directory, and its files.
const (
	supervisorDir = "supervisor"
	lockFile      = "lock"
	socketFile    = "socket"
	journalFile   = "journal"
	logFile       = "log"
)

// OutputRoot holds the output of every node's tasks, and nothing else.
func OutputRoot(dataDir string) string { return filepath.Join(dataDir, "output") }

// OutputPath is the file that takes a task's stdout and stderr.
func OutputPath(dataDir string, key Key) string {
	const jobsPerDirectory = 10_000
	clusterHash := cluster.HashOf(key.Cluster)
	group := strconv.FormatUint(key.Task.Job.Number()/jobsPerDirectory, 10)
	if index, isChild := key.Task.Job.Index(); isChild {
		group += fmt.Sprintf("/%s-%d", key.Task.Job.Parent(), index/jobsPerDirectory)
	}
	return filepath.Join(OutputRoot(dataDir), fmt.Sprintf("%x", clusterHash[:6]), key.Node, group, key.Task.String()+".log")
}

func nodeWorkdir(dataDir, node string) string { return filepath.Join(dataDir, "nodes", node, "work") }
