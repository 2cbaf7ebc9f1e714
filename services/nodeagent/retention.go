//go:build linux

package nodeagent

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/berth-scheduler/berth/services/nodeagent/internal/runner"
)

const (
	outputRetention = 30 * 24 * time.Hour
	expiryInterval  = 6 * time.Hour
)

// expireOutput deletes old output, now and from time to time until ctx ends.
func (a *agent) expireOutput(ctx context.Context) {
	for {
		a.deleteOutputBefore(ctx, time.Now().Add(-outputRetention))
		if !sleep(ctx, expiryInterval, nil) {
			return
		}
	}
}

func (a *agent) deleteOutputBefore(ctx context.Context, cutoff time.Time) {
	inUse := map[string]bool{}
	for _, n := range a.nodes {
		n.mu.Lock()
		for key := range n.tasks {
			inUse[runner.OutputPath(a.dataDir, key)] = true
		}
		n.mu.Unlock()
	}
	// The walk fails only when ctx ends.
	_ = filepath.WalkDir(runner.OutputRoot(a.dataDir), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || inUse[path] {
			return ctx.Err()
		}
		if info, err := entry.Info(); err == nil && info.ModTime().Before(cutoff) {
			// A directory goes only if it is empty.
			if err := os.Remove(path); err != nil && !entry.IsDir() {
				a.log.Warn().Err(err).Msg("cannot delete old output")
			}
		}
		return ctx.Err()
	})
}
