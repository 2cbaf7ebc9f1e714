//go:build !race

// What deploy/ adds to the binary is no Go, so the race detector would find nothing new in its tests.

package test

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/dockertest"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

// longLease keeps a slow restart on a busy machine from losing a node, and with it the task that is being watched.
const longLease = "{kind: Settings, node_lease: 10m}"

// TestDeploy runs alone. All of an engine's containers share the CPU time of one cgroup, so it would starve other tests' containers.
func TestDeploy(t *testing.T) {
	image := buildImage(t)
	t.Run("Compose", func(t *testing.T) { testCompose(t, image) })
	t.Run("Systemd", func(t *testing.T) { testUnits(t, image) })
	t.Run("PodScript", func(t *testing.T) { testPodScript(t, image) })
}

// buildImage has Compose run the Dockerfile on a base that is made of this machine's programs, and on a builder that has the binary already.
func buildImage(t *testing.T) string {
	// With this name, not even a mistaken pull leaves the machine.
	name := "localhost/" + uniqueName()
	base, builder, image := name+":base", name+":builder", name+":berth"
	busybox, label := dockertest.Image(t), "berth.test="+name
	t.Cleanup(func() { docker(t, "image", "prune", "--all", "--force", "--filter", "label="+label) })
	addFiles(t, base, busybox, label, baseFiles(t))
	addFiles(t, builder, busybox, label, map[string]string{"/prebuilt/berth": harness.Binary})
	_, err := runTool([]string{"BERTH_IMAGE=" + image}, nil,
		append(composeCommand(t), "build", "--force-rm", "--build-arg", "BASE="+base, "--build-arg", "BUILDER="+builder)...)
	require.NoError(t, err)
	return image
}

// baseFiles maps paths in the image to this machine's. They are what busybox lacks of Debian's image, and systemd.
func baseFiles(t *testing.T) map[string]string {
	files := librariesOf(t, harness.Binary)
	for _, name := range []string{
		"dash", "install", "nsenter", "setpriv", "/lib/systemd/systemd", "systemctl", "systemd-analyze", "systemd-run", "systemd-sysusers",
	} {
		path, err := exec.LookPath(name)
		if err != nil {
			dockertest.Skip(t, "this test needs the packages dash, util-linux and systemd: %v", err)
		}
		if !strings.HasPrefix(name, "/") {
			name = "/usr/bin/" + strings.Replace(name, "dash", "sh", 1)
		}
		files[name] = path
		maps.Copy(files, librariesOf(t, path))
	}
	files["/bin/sh"] = files["/usr/bin/sh"]
	// From version 255, systemd starts every unit through this.
	if executor, err := exec.LookPath("/usr/lib/systemd/systemd-executor"); err == nil {
		files[executor] = executor
	}
	return files
}

func librariesOf(t *testing.T, program string) map[string]string {
	// It fails for a static program, which needs none.
	listed, _ := exec.CommandContext(t.Context(), "ldd", program).Output()
	libraries := map[string]string{}
	for _, match := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(string(listed), -1) {
		libraries[match[1]] = match[1]
	}
	return libraries
}

func addFiles(t *testing.T, image, from, label string, files map[string]string) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	add := func(name, content string) {
		require.NoError(t, writer.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		_, err := io.WriteString(writer, content)
		require.NoError(t, err)
	}
	add("Dockerfile", fmt.Sprintf("FROM %s\nLABEL %s\nCOPY root /\n", from, label))
	for name, source := range files {
		add("root"+name, readFile(t, source))
	}
	require.NoError(t, writer.Close())
	_, err := runTool(nil, &archive, "docker", "build", "--force-rm", "--tag", image, "-")
	require.NoError(t, err)
}

func uniqueName() string { return "berth-test-" + strings.ToLower(rand.Text()[:10]) }

// runTool returns stdout. It does not use the test's context, so that it works in a cleanup.
func runTool(env []string, stdin io.Reader, command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), stdin, &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%v: %w\n%s%s", command, err, stdout.String(), stderr.String())
	}
	return strings.TrimSpace(stdout.String()), nil
}

func docker(t *testing.T, args ...string) string {
	t.Helper()
	output, err := runTool(nil, nil, append([]string{"docker"}, args...)...)
	require.NoError(t, err)
	return output
}

// eventuallySlowly is for a condition that costs a process to check.
func eventuallySlowly(t *testing.T, what string, condition func() bool) {
	t.Helper()
	harness.Eventually(t, what, func() bool {
		if condition() {
			return true
		}
		time.Sleep(300 * time.Millisecond)
		return false
	})
}
