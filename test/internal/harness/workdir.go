package harness

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/model"
)

// Workdir is where a test and its tasks leave files for one another.
type Workdir struct {
	Path string
	t    testing.TB
}

// NewWorkdir makes an empty one.
func NewWorkdir(t testing.TB) *Workdir {
	t.Helper()
	w := &Workdir{Path: ScratchDir(t), t: t}
	require.NoError(t, os.Mkdir(w.Path, 0o700))
	return w
}

// Job is a shell script that runs here. In it, "await FILE" waits for a Touch.
func (w *Workdir) Job(script string) *model.JobSpec {
	const await = `await() { until [ -e "$1" ]; do sleep 0.1; done; }; `
	return &model.JobSpec{Command: []string{"sh", "-c", await + script}, Workdir: w.Path}
}

// Args are the arguments of berth submit for such a job.
func (w *Workdir) Args(script string, flags ...string) []string {
	return append(append(flags, "--workdir", w.Path, "--"), w.Job(script).Command...)
}

// Touch creates a file.
func (w *Workdir) Touch(name string) {
	w.t.Helper()
	require.NoError(w.t, os.WriteFile(filepath.Join(w.Path, name), nil, 0o600))
}

// Words returns the words in a file, and none if it is not there.
func (w *Workdir) Words(name string) []string {
	w.t.Helper()
	data, err := os.ReadFile(filepath.Join(w.Path, name))
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(w.t, err)
	}
	return strings.Fields(string(data))
}

// Await waits until a file has a word, and returns its first.
func (w *Workdir) Await(name string) string {
	w.t.Helper()
	Eventually(w.t, "a task has written "+name, func() bool { return len(w.Words(name)) > 0 })
	return w.Words(name)[0]
}
