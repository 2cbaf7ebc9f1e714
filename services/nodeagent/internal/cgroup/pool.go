//go:build linux

package cgroup

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-scheduler/berth/pkg/model"
)

// Pool makes groups, and keeps used ones until Trim: making one costs more than a short task, and the
// kernel frees a removed one only slowly. It is for one goroutine.
type Pool struct {
	parents parents
	prefix  string
	idle    map[Limits][]*Group
	// stuck could not be removed yet.
	stuck []*Group
}

// Open returns a pool whose groups are named after the owner. On v2 it may move this process into a group below its own.
func Open(owner string) (*Pool, error) {
	found, err := locateSelf()
	if err == nil && found.unified {
		err = delegate(found.memory)
	}
	if err != nil {
		return nil, err
	}
	return newPool(found, owner), nil
}

func newPool(found parents, owner string) *Pool {
	return &Pool{parents: found, prefix: prefixOf(owner), idle: map[Limits][]*Group{}}
}

func prefixOf(owner string) string {
	sum := sha256.Sum256([]byte(owner))
	return fmt.Sprintf("berth_%x_", sum[:4])
}

const checkOwner = "check"

// Check opens a pool and forks into a group with both limits. It returns the version of cgroups that is in use.
func Check() (version int, err error) {
	p, err := Open(checkOwner)
	if err != nil {
		return 0, err
	}
	// These are of checks that were killed midway. A younger one may be another agent's, and in use.
	for _, dir := range Groups(checkOwner) {
		if info, err := os.Stat(dir); err == nil && time.Since(info.ModTime()) > time.Minute {
			_ = Remove(dir)
		}
	}
	if version = 1; p.parents.unified {
		version = 2
	} else if err := errors.Join(unix.Access(p.parents.memory+"/tasks", unix.W_OK), unix.Access(p.parents.cpu+"/tasks", unix.W_OK)); err != nil {
		return 0, fmt.Errorf("cannot write to the cgroups %s and %s; run the agent as root, or give them to its user", p.parents.memory, p.parents.cpu)
	}
	g, err := p.Take(Limits{CPUs: model.One, Memory: model.GiB})
	if err != nil {
		return 0, err
	}
	defer func() { _ = g.remove() }()
	// No program has this path, so the fork has worked if the exec fails.
	offFirstThread(func() { _, err = g.ForkExec("/dev/null/none", nil, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{}}) })
	if !errors.Is(err, unix.ENOTDIR) {
		return 0, fmt.Errorf("cannot start a process in a cgroup, which on v2 takes Linux 5.7 and clone3: %w", err)
	}
	return version, nil
}

func offFirstThread(do func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if unix.Gettid() != os.Getpid() {
		do()
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	<-done
}

// Take returns an empty group with these limits.
func (p *Pool) Take(limits Limits) (*Group, error) {
	if idle := p.idle[limits]; len(idle) > 0 {
		p.idle[limits] = idle[:len(idle)-1]
		return idle[len(idle)-1], nil
	}
	g := &Group{Name: p.prefix + rand.Text()[:10], limits: limits, parents: p.parents}
	if err := g.create(); err != nil {
		_ = g.remove()
		return nil, err
	}
	return g, nil
}

// Release takes back a group whose processes have all ended.
func (p *Pool) Release(g *Group) {
	if g.reusable() {
		p.idle[g.limits] = append(p.idle[g.limits], g)
	} else if g.remove() != nil {
		p.stuck = append(p.stuck, g)
	}
}

// Trim removes the released groups, and reports whether none is left.
func (p *Pool) Trim() bool {
	for _, idle := range p.idle {
		p.stuck = append(p.stuck, idle...)
	}
	clear(p.idle)
	p.stuck = slices.DeleteFunc(p.stuck, func(g *Group) bool { return g.remove() == nil })
	return len(p.stuck) == 0
}

// Groups lists the directories of an owner's groups, whichever pool made them.
func Groups(owner string) (dirs []string) {
	found, err := locateSelf()
	if err != nil {
		return nil
	}
	for _, home := range slices.Compact([]string{found.memory, found.cpu}) {
		entries, _ := os.ReadDir(home)
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), prefixOf(owner)) {
				dirs = append(dirs, filepath.Join(home, entry.Name()))
			}
		}
	}
	return dirs
}

// Remove deletes an empty group, with any that a task has made below it.
func Remove(dir string) error {
	if err := unless(unix.Rmdir(dir), fs.ErrNotExist); err == nil {
		return nil
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			_ = Remove(filepath.Join(dir, entry.Name()))
		}
	}
	return unix.Rmdir(dir)
}
