//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// agentLeaf is where an agent moves on v2, whose groups cannot both hold processes and limit their children.
const agentLeaf = "berth-agent"

// parents are the directories in which groups are made. On v2 they are one.
type parents struct {
	unified     bool
	memory, cpu string
}

// locate finds a process's own groups, from the content of its cgroup and mountinfo files in /proc.
func locate(membership, mounts string) (parents, error) {
	// The unified hierarchy has the empty name.
	groups, dirs := map[string]string{}, map[string]string{}
	for line := range strings.Lines(membership) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				groups[controller] = fields[2]
			}
		}
	}
	for line := range strings.Lines(mounts) {
		const root, mountPoint, fileSystem, options = 3, 4, 0, 2
		before, after, _ := strings.Cut(line, " - ")
		mount, source := strings.Fields(before), strings.Fields(after)
		if len(mount) <= mountPoint || len(source) <= options {
			continue
		}
		var controllers []string
		switch source[fileSystem] {
		case "cgroup":
			controllers = strings.Split(source[options], ",")
		case "cgroup2":
			controllers = []string{""}
		}
		for _, controller := range controllers {
			// A container may have only its own part of a hierarchy mounted. A group outside its namespace starts with "/..".
			group, member := groups[controller]
			if below, err := filepath.Rel(mount[root], group); member && err == nil && filepath.IsLocal(below) && !strings.HasPrefix(group, "/..") {
				dirs[controller] = filepath.Join(mount[mountPoint], below)
			}
		}
	}
	switch {
	case dirs["memory"] != "" && dirs["cpu"] != "":
		return parents{memory: dirs["memory"], cpu: dirs["cpu"]}, nil
	case dirs[""] != "" && groups["memory"] == "" && groups["cpu"] == "":
		dir := dirs[""]
		if filepath.Base(dir) == agentLeaf {
			dir = filepath.Dir(dir)
		}
		return parents{unified: true, memory: dir, cpu: dir}, nil
	}
	return parents{}, errors.New("the cpu and memory controllers of cgroups are not mounted")
}

func locateSelf() (parents, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return parents{}, fmt.Errorf("the kernel has no cgroups: %w", err)
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return parents{}, err
	}
	return locate(string(membership), string(mounts))
}

// delegate lets the children of a v2 group have limits, and moves this process out of the way if it must.
func delegate(dir string) error {
	if lists(dir, "cgroup.subtree_control", "cpu", "memory") {
		return nil
	}
	if err := canDelegate(dir); err != nil {
		return err
	}
	if !isRoot(dir) {
		leaf := filepath.Join(dir, agentLeaf)
		if err := makeGroup(leaf); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
		if err := write(leaf, "cgroup.procs", strconv.Itoa(os.Getpid())); err != nil {
			return err
		}
	}
	return write(dir, "cgroup.subtree_control", "+cpu +memory")
}

// canDelegate changes nothing.
func canDelegate(dir string) error {
	const remedy = "run the agent in a cgroup of its own, as with: systemd-run --scope -p Delegate=yes berth agent"
	if !lists(dir, "cgroup.controllers", "cpu", "memory") {
		return fmt.Errorf("the cgroup %s lacks the cpu or the memory controller; %s", dir, remedy)
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return fmt.Errorf("cannot write to the cgroup %s (%w); %s", dir, err, remedy)
	}
	switch members := words(dir, "cgroup.procs"); {
	case len(members) == 0 || isRoot(dir):
	case !slices.Equal(members, []string{strconv.Itoa(os.Getpid())}):
		return fmt.Errorf("the cgroup %s has other processes; %s", dir, remedy)
	case strings.HasSuffix(dir, ".service"):
		// systemd would put the next agent into this group, which by then could hold no process.
		return fmt.Errorf("systemd could not restart %s while tasks have limits; give it Delegate=yes and DelegateSubgroup=%s, or %s", filepath.Base(dir), agentLeaf, remedy)
	}
	return nil
}

// isRoot is false for the top of a container's namespace, which is an ordinary group.
func isRoot(dir string) bool { return len(words(dir, "cgroup.type")) == 0 }

// makeGroup is a variable for tests, since only in a cgroup file system does a new directory have files.
var makeGroup = func(dir string) error { return os.Mkdir(dir, 0o755) }

func write(dir, name, value string) error {
	path := dir + "/" + name
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(value))
		_ = unix.Close(fd)
	}
	if err != nil {
		return fmt.Errorf("write %s to %s: %w", value, path, err)
	}
	return nil
}

func words(dir, name string) []string {
	content, _ := os.ReadFile(dir + "/" + name)
	return strings.Fields(string(content))
}

func lists(dir, name string, wanted ...string) bool {
	have := words(dir, name)
	return !slices.ContainsFunc(wanted, func(word string) bool { return !slices.Contains(have, word) })
}

// number is the one that follows the key in a file, or with no key the file's first. It is 0 if there is none.
func number(dir, name, key string) int64 {
	have := words(dir, name)
	at := slices.Index(have, key) + 1
	if at == len(have) || at == 0 && key != "" {
		return 0
	}
	value, _ := strconv.ParseInt(have[at], 10, 64)
	return value
}
