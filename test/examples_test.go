package test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const examplesDir = "../examples"

func readFile(t testing.TB, path string) string {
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

// A test names an example outside comments: by its path, or by its folder and its name as two strings.
func TestEveryExampleIsRunByATest(t *testing.T) {
	comment := regexp.MustCompile(`(?m)^\s*(#|//).*`)
	unused := filesBelow(t, examplesDir)
	require.NotEmpty(t, unused)
	for _, file := range filesBelow(t, ".") {
		if !strings.HasSuffix(file, "_test.go") && !strings.HasSuffix(file, ".txtar") {
			continue
		}
		source := comment.ReplaceAllString(readFile(t, file), "")
		unused = slices.DeleteFunc(unused, func(example string) bool {
			folder, name := filepath.Split(example)
			return strings.Contains(source, strings.TrimPrefix(example, "../")) ||
				strings.Contains(source, strconv.Quote(folder)) && strings.Contains(source, strconv.Quote(name))
		})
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
