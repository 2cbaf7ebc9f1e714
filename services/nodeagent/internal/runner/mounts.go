//go:build linux

package runner

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth-scheduler/berth/pkg/model"
)

// binding is a mount with a detached copy of its source, and of all that is mounted below that.
type binding struct {
	model.Mount
	tree   int
	source unix.Statx_t
}

// mountAll must run in a mount namespace of its own. It leaves descriptors for the exec to close.
func mountAll(mounts []model.Mount) error {
	// The host's later mounts, such as an automounter's, still come in, and nothing gets out.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("the node does not allow mounts in a private namespace: %w", err)
	}
	bindings := make([]*binding, len(mounts))
	for i, mount := range mounts {
		bindings[i] = &binding{Mount: mount}
	}
	// A target inside another comes after it.
	slices.SortStableFunc(bindings, func(a, b *binding) int {
		return cmp.Compare(len(filepath.Clean(a.Target)), len(filepath.Clean(b.Target)))
	})
	// All sources are taken before any mount can hide one.
	for _, step := range []func(*binding) error{(*binding).takeSource, (*binding).attach, (*binding).verify} {
		for _, b := range bindings {
			if err := step(b); errors.Is(err, unix.ENOSYS) {
				return errors.New("mounts need Linux 5.12 or later, with open_tree, mount_setattr and move_mount allowed")
			} else if err != nil {
				return fmt.Errorf("cannot mount %q on %q: %w", b.Source, b.Target, err)
			}
		}
	}
	return nil
}

func (b *binding) takeSource() (err error) {
	b.tree, err = unix.OpenTree(unix.AT_FDCWD, b.Source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err == nil {
		b.source, err = statMount(b.tree, "")
	}
	if err != nil {
		return pathProblem("source", err)
	}
	if !b.ReadOnly {
		return nil
	}
	// Private, since a mount that came in from the host later would be writable.
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY, Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(b.tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attributes); err != nil {
		return fmt.Errorf("make it read-only: %w", err)
	}
	return nil
}

func (b *binding) attach() error {
	switch target, err := statMount(unix.AT_FDCWD, b.Target); {
	case err != nil:
		return pathProblem("target", err)
	case isDirectory(b.source) && !isDirectory(target):
		return errors.New("the source is a directory, and the target is not")
	case !isDirectory(b.source) && isDirectory(target):
		return errors.New("the target is a directory, and the source is not")
	}
	return unix.MoveMount(b.tree, "", unix.AT_FDCWD, b.Target, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS|unix.MOVE_MOUNT_T_AUTOMOUNTS)
}

// verify finds a mount that symbolic links have put under another, or on the root, where it has no effect.
func (b *binding) verify() error {
	if seen, err := statMount(unix.AT_FDCWD, b.Target); err != nil || seen.Mnt_id != b.source.Mnt_id {
		return errors.New("the task would not see it, as the target leads to / or is hidden by another mount")
	}
	return nil
}

func statMount(dir int, path string) (stat unix.Statx_t, err error) {
	err = unix.Statx(dir, path, unix.AT_EMPTY_PATH, unix.STATX_TYPE|unix.STATX_MNT_ID, &stat)
	return stat, err
}

func isDirectory(stat unix.Statx_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

func pathProblem(which string, err error) error {
	if errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("the %s does not exist, and Berth does not create it", which)
	}
	return fmt.Errorf("the %s: %w", which, err)
}
