//go:build linux

package nodeagent

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/gpu"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/mps"
)

const (
	// trialLimit leaves room for trialFits beside CUDA's own allocations, which count against it.
	trialLimit, trialFits = 2 * model.GiB, 256 * model.MiB
	trialPatience         = time.Minute
	trialCheck            = "shared task"
)

func (c *checkup) checkSharing(ctx context.Context) {
	slots := c.inventory.Slots
	program, err := mps.FindProgram()
	switch obstacle := sharingObstacle(&c.settings, slots); {
	case len(slots) == 0:
		return
	case c.settings.NoSharing:
		c.add("mps", statusSkipped, "", "gpus.no_sharing is set")
		return
	case err != nil && obstacle == err.Error():
		c.add("mps", statusFailed, "install it (nvidia-compute-utils on Ubuntu, nvidia-cuda-mps on Debian), or set gpus.no_sharing", "%v", err)
		return
	case obstacle != "":
		c.add("mps", statusWarning, "", "the GPUs cannot be shared: %s", obstacle)
		return
	}
	c.add("mps", statusOK, "", "%s", program)
	if mps.Serves(mps.DefaultPipe) {
		c.add("mps", statusWarning, "stop it with: echo quit | "+mps.ProgramName, "another daemon is in %s, and takes any CUDA program for its client", mps.DefaultPipe)
	}
	if free := freeCard(slots); free < 0 {
		c.add(trialCheck, statusSkipped, "", "every GPU is in use or out of service")
	} else {
		c.trySharing(ctx, free)
	}
}

// freeCard returns -1 unless a card is known to be unused. A task that has yet to touch its card still names it in its environment.
func freeCard(slots []gpu.Slot) int {
	var named strings.Builder
	environments, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range environments {
		environment, _ := os.ReadFile(path)
		for variable := range strings.SplitSeq(string(environment), "\x00") {
			if name, value, _ := strings.Cut(variable, "="); name == uuidsVariable || name == "CUDA_VISIBLE_DEVICES" {
				named.WriteString(value + " ")
			}
		}
	}
	return slices.IndexFunc(slots, func(slot gpu.Slot) bool {
		r := &slot.Reading
		busy := r.Processes == nil || len(r.Processes) > 0 || r.Utilization != nil && *r.Utilization > 0
		return slot.Fault == nil && !busy && !strings.Contains(named.String(), slot.UUID)
	})
}

// trySharing does to a card what the agent does for a share, with a daemon of its own.
func (c *checkup) trySharing(ctx context.Context, index int) {
	dir, err := os.MkdirTemp("", "berth-doctor")
	if err != nil {
		c.add(trialCheck, statusFailed, "set TMPDIR to a directory that can be written", "%v", err)
		return
	}
	uuid := c.inventory.Slots[index].UUID
	daemon := mps.NewDaemon(uuid, mps.PipeFor(c.settings.pipeRoot(), dir, uuid), dir, time.Duration(c.settings.Timeout))
	before, seeLogs := len(c.checks), "read the logs of MPS in "+dir
	defer func() {
		if err := daemon.Stop(context.WithoutCancel(ctx)); err != nil {
			c.add(trialCheck, statusFailed, "reset the card or reboot", "GPU %d: %v", index, err)
		}
		_ = daemon.RemovePipe()
		if !slices.ContainsFunc(c.checks[before:], func(check Check) bool { return check.Fix == seeLogs }) {
			_ = os.RemoveAll(dir)
		}
	}()
	if err := daemon.Start(ctx); err != nil {
		c.add(trialCheck, statusFailed, seeLogs, "GPU %d: %v", index, err)
		return
	}
	if !daemon.Multiuser() {
		c.add("mps", statusWarning, "run the agent as root, with a driver that has -multiuser-server", "only tasks with uid %d can have a share", os.Geteuid())
	}
	env := mps.ClientEnvironment(daemon.Pipe(), trialLimit, 0)
	env["CUDA_VISIBLE_DEVICES"] = uuid
	trial, err := gpu.StartTrial(ctx, env, trialPatience, trialFits, trialLimit)
	if err != nil && strings.Contains(err.Error(), "libcuda.so.1: cannot open") {
		c.add(trialCheck, statusWarning, "install the driver's CUDA library, or add its directory to LD_LIBRARY_PATH", "the daemon answers, but no task could be tried: %v", err)
		return
	}
	clients, inspectErr := daemon.Inspect(ctx)
	if err == nil {
		defer trial.Close()
	}
	if err = cmp.Or(inspectErr, err); err != nil {
		c.add(trialCheck, statusFailed, seeLogs, "GPU %d: %v", index, err)
		return
	}
	measured := c.measures(ctx, uuid, trial.PID)
	switch err := daemon.Terminate(ctx, trial.PID); {
	case trial.Codes[0] != 0:
		c.add(trialCheck, statusFailed, seeLogs, "GPU %d: %s within a limit of %s gave CUDA error %d", index, trialFits, trialLimit, trial.Codes[0])
	case trial.Codes[1] != gpu.OutOfMemory:
		c.add(trialCheck, statusFailed, "upgrade the driver, or set gpus.no_sharing", "GPU %d: a limit of %s was not kept: going over it gave CUDA code %d", index, trialLimit, trial.Codes[1])
	case !slices.Contains(clients, trial.PID):
		c.add(trialCheck, statusFailed, "run the agent in the host's PID namespace", "GPU %d: the daemon does not list the task as its client", index)
	case err != nil:
		c.add(trialCheck, statusFailed, "upgrade the driver, or set gpus.no_sharing", "GPU %d: the task cannot be stopped safely: %v", index, err)
	case !measured:
		c.add(trialCheck, statusWarning, "run the agent in the host's PID namespace", "GPU %d: NVML does not show the task's memory, so only single processes are limited", index)
	default:
		c.add(trialCheck, statusOK, "", "on GPU %d it got %s, was refused more than its %s, and was measured and stopped safely", index, trialFits, trialLimit)
	}
}

func (c *checkup) measures(ctx context.Context, uuid string, pid int) bool {
	return slices.ContainsFunc(c.monitor.Survey(ctx).Readings, func(r gpu.Reading) bool {
		return r.UUID == uuid && slices.ContainsFunc(r.Processes, func(p gpu.Process) bool { return p.PID == pid && p.Memory != nil && *p.Memory >= trialFits })
	})
}
