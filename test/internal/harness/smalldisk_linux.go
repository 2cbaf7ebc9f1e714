package harness

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// namespaceVariable tells a copy of the tests that it may mount.
const namespaceVariable = "BERTH_TEST_NAMESPACE"

// SmallDisk is a file system that a test can fill.
type SmallDisk struct {
	// DataDir is a data directory on it.
	DataDir string
	ballast string
	t       testing.TB
}

// OnSmallDisk runs the body of a top-level test in a child process, which has user and mount namespaces of its own.
// So the mount needs no privilege, and nobody else ever sees it. The test is skipped where the system forbids that.
func OnSmallDisk(t *testing.T, body func(*SmallDisk)) {
	t.Helper()
	if os.Getenv(namespaceVariable) != "" {
		body(mountSmallDisk(t))
		return
	}
	self, err := os.Executable()
	require.NoError(t, err)
	var output strings.Builder
	child := exec.Command(self, "-test.v", "-test.timeout=5m", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$")
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), binaryVariable+"="+Binary, namespaceVariable+"=1"), &output, &output
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if err := child.Start(); err != nil {
		t.Skipf("this system allows no user namespace, which a small disk needs: %v", err)
	}
	require.NoError(t, child.Wait(), "%s", &output)
	if strings.Contains(output.String(), "--- SKIP: "+t.Name()) {
		t.Skip(output.String())
	}
	require.Contains(t, output.String(), "--- PASS: "+t.Name())
}

func mountSmallDisk(t *testing.T) *SmallDisk {
	t.Helper()
	root := t.TempDir()
	if err := syscall.Mount("tmpfs", root, "tmpfs", 0, "size=32m"); err != nil {
		t.Skipf("this system allows no mount in a user namespace, which a small disk needs: %v", err)
	}
	d := &SmallDisk{DataDir: filepath.Join(root, "data"), ballast: filepath.Join(root, "ballast"), t: t}
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(root, syscall.MNT_DETACH)) })
	removeAtEnd(t, d.DataDir)
	return d
}

// Fill takes every free block. A file can still grow to the end of its last one.
func (d *SmallDisk) Fill() {
	d.t.Helper()
	file, err := os.OpenFile(d.ballast, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	require.NoError(d.t, err)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	require.ErrorIs(d.t, errors.Join(err, file.Close()), syscall.ENOSPC)
}

// MakeRoom undoes Fill.
func (d *SmallDisk) MakeRoom() {
	d.t.Helper()
	require.NoError(d.t, os.Remove(d.ballast))
}
