//go:build linux

package mps

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// commandPrefix is all that the kernel keeps of the daemon's name, and of its server's.
const commandPrefix = "nvidia-cuda-mps"

type process struct {
	pid, session int
	// started tells it from a later process with the same pid.
	started, command string
}

// readProcess finds no zombie, unless threads of it still run.
func readProcess(pid int) (p process, found bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	open, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[end+1:]))
	const state, session, threads, startTime = 0, 3, 17, 19
	if err != nil || open < 0 || len(fields) <= startTime || (fields[state] == "Z" || fields[state] == "X") && fields[threads] == "1" {
		return p, false
	}
	p = process{pid: pid, started: fields[startTime], command: string(stat[open+1 : end])}
	p.session, _ = strconv.Atoi(fields[session])
	return p, true
}

func exists(pid int) bool {
	_, found := readProcess(pid)
	return found
}

// IsServer reports whether a process is a part of MPS itself, whoever started it.
func IsServer(pid int) bool {
	p, _ := readProcess(pid)
	return strings.HasPrefix(p.command, commandPrefix)
}

func (p process) alive() bool {
	now, found := readProcess(p.pid)
	return found && now.started == p.started
}

func (p process) leads() bool { return p.pid == p.session }

func (p process) kill() {
	if p.alive() {
		_ = syscall.Kill(p.pid, syscall.SIGKILL)
	}
}

// has looks for an entry in the process's cmdline or environ.
func (p process) has(list, entry string) bool {
	entries, _ := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/" + list)
	return slices.Contains(strings.Split(string(entries), "\x00"), entry)
}

// processes finds the daemon and its servers, even orphans. A pid can be reused, so one sign is not enough.
// A process needs two of the recorded session, MPS's name, and this card's log directory in its environment.
func (d *Daemon) processes() []process {
	record, _ := os.ReadFile(filepath.Join(d.dir, pidFile))
	session, _ := strconv.Atoi(string(record))
	return d.processesOf(session)
}

func (d *Daemon) processesOf(session int) (found []process) {
	entries, _ := os.ReadDir("/proc")
	var inSession []process
	// usurped means that the recorded pid is now another process's, and so is its session.
	usurped := false
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		p, running := readProcess(pid)
		named, member := strings.HasPrefix(p.command, commandPrefix), session != 0 && p.session == session
		switch {
		case !running || !named && !member:
		case p.has("environ", logVariable+"="+d.dir):
			found = append(found, p)
		case pid == session:
			usurped = true
		case named && member:
			inSession = append(inSession, p)
		}
	}
	if usurped {
		return found
	}
	return append(found, inSession...)
}
