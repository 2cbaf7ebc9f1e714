package scaler

import (
	"cmp"
	"os/exec"
	"runtime"
	"syscall"
)

// guardScript kills its process group when its input ends, as it does when the scaler dies.
// The kernel's signal for a parent's death would reach the command, but none of its children.
const guardScript = `trap '' HUP INT TERM; read -r _; kill -s KILL 0`

// runInGroup runs a command in a process group of its own, which is killed unless the command succeeds.
func runInGroup(cmd *exec.Cmd) error {
	// The parent whose death the kernel signals is a thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)

	// The guard leads the group, which also keeps its id from being reused. Without a shell the command leads it.
	guard := exec.Command("/bin/sh", "-c", guardScript)
	guard.Env, guard.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	if _, err := guard.StdinPipe(); err == nil && guard.Start() == nil {
		cmd.SysProcAttr.Pgid = guard.Process.Pid
		defer func() {
			_ = guard.Process.Kill()
			_ = guard.Wait()
		}()
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	err := cmd.Wait()
	if err != nil {
		_ = syscall.Kill(-cmp.Or(cmd.SysProcAttr.Pgid, cmd.Process.Pid), syscall.SIGKILL)
	}
	return err
}
