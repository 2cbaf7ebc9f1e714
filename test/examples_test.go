package test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const examplesDir = "../examples"

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestExamples(t *testing.T) {
	runScripts(t, "testdata/examples", readFile(t, "../examples/fleet.yaml"))
}

func TestBatchExamples(t *testing.T) {
	runScripts(t, "testdata/examples/batch", readFile(t, "../examples/batch/fleet.yaml"))
}

// A test names an example by its path, outside comments.
func TestEveryExampleIsRunByATest(t *testing.T) {
	comment := regexp.MustCompile(`(?m)^\s*(#|//).*`)
	var sources strings.Builder
	for _, path := range filesBelow(t, ".") {
		if strings.HasSuffix(path, "_test.go") || strings.HasSuffix(path, ".txtar") {
			sources.WriteString(comment.ReplaceAllString(readFile(t, path), ""))
		}
	}
	examples := filesBelow(t, examplesDir)
	require.NotEmpty(t, examples)
	var unused []string
	for _, path := range examples {
		if !strings.Contains(sources.String(), strings.TrimPrefix(path, "../")) {
			unused = append(unused, path)
		}
	}
	assert.Empty(t, unused)
}

func filesBelow(t *testing.T, dir string) (paths []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, filepath.ToSlash(path))
		}
		return err
	}))
	return paths
}
