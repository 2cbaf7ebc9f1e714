// Package dockertest gives tests the machine's Docker engine, with images that come from no outside registry.
package dockertest

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"debug/elf"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const patience = time.Minute

// Skip skips a test for want of something, unless BERTH_TEST_NO_SKIP=1 makes that a failure.
func Skip(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("BERTH_TEST_NO_SKIP") == "1" {
		t.Fatalf("BERTH_TEST_NO_SKIP=1, and "+format, args...)
	}
	t.Skipf(format, args...)
}

// Connect skips the test if no engine answers.
func Connect(t testing.TB) *client.Client {
	t.Helper()
	api, err := client.New(client.WithHostFromEnv())
	if err == nil {
		t.Cleanup(func() { _ = api.Close() })
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		_, err = api.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true})
	}
	if err != nil {
		Skip(t, "this test needs a Docker engine: %v", err)
	}
	return api
}

// Image imports busybox for one test, with Dockerfile instructions such as "WORKDIR /tmp", and returns its name.
func Image(t testing.TB, changes ...string) string {
	t.Helper()
	// With this name, not even a mistaken pull leaves the machine.
	api, name := Connect(t), "localhost/berth-test:"+strings.ToLower(rand.Text())
	source := client.ImageImportSource{Source: bytes.NewReader(rootFiles(t, name)), SourceName: "-"}
	progress, err := api.ImageImport(t.Context(), source, name, client.ImageImportOptions{Changes: changes})
	require.NoError(t, err)
	said, err := io.ReadAll(progress)
	require.NoError(t, err)
	require.NotContains(t, string(said), "error")
	removeAtEnd(t, api, name)
	return name
}

// removeAtEnd also removes the containers of an image, which is one test's alone.
func removeAtEnd(t testing.TB, api *client.Client, image string) {
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if _, err := api.ImageInspect(ctx, image); err != nil {
			return
		}
		assert.Eventually(t, func() bool {
			for _, id := range containers(ctx, t, api, image) {
				_, _ = api.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true})
			}
			_, err := api.ImageRemove(ctx, image, client.ImageRemoveOptions{PruneChildren: true})
			return err == nil
		}, patience, 20*time.Millisecond, "the image is removed")
	})
}

// Containers lists those of an image, running or not.
func Containers(t testing.TB, api *client.Client, image string) []string {
	return containers(t.Context(), t, api, image)
}

func containers(ctx context.Context, t testing.TB, api *client.Client, image string) (ids []string) {
	listed, err := api.ContainerList(ctx, client.ContainerListOptions{All: true})
	assert.NoError(t, err)
	for _, item := range listed.Items {
		if item.Image == image {
			ids = append(ids, item.ID)
		}
	}
	return ids
}

// rootFiles is a tar archive of busybox. The file /name has the name, so that no two images share a layer.
func rootFiles(t testing.TB, name string) []byte {
	t.Helper()
	path, err := exec.LookPath("busybox")
	if err != nil || !isStatic(path) {
		Skip(t, "this test needs a static busybox on the PATH, as in Debian's busybox-static")
	}
	program, err := os.ReadFile(path)
	require.NoError(t, err)
	applets, err := exec.CommandContext(t.Context(), path, "--list").Output()
	require.NoError(t, err)

	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	add := func(header tar.Header, content []byte) {
		header.Size = int64(len(content))
		require.NoError(t, files.WriteHeader(&header))
		_, err := files.Write(content)
		require.NoError(t, err)
	}
	for dir, mode := range map[string]int64{"bin/": 0o755, "etc/": 0o755, "tmp/": 0o1777} {
		add(tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: mode}, nil)
	}
	add(tar.Header{Name: "bin/busybox", Mode: 0o755}, program)
	add(tar.Header{Name: "name", Mode: 0o644}, []byte(name+"\n"))
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			add(tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox"}, nil)
		}
	}
	require.NoError(t, files.Close())
	return archive.Bytes()
}

func isStatic(path string) bool {
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return !slices.ContainsFunc(file.Progs, func(segment *elf.Prog) bool { return segment.Type == elf.PT_INTERP })
}
