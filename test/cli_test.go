package test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/test/internal/harness"
)

const scriptFleet = `kind: Fleet
nodes:
  - {name: big, zone: a, gpus: 8, gpu_model: H100, gpu_memory: 80GiB, cpus: 16, memory: 64GiB}
  - {name: small, count: 2, zone: a, gpus: 2, gpu_model: L4, gpu_memory: 24GiB, cpus: 8, memory: 32GiB}
`

func TestCLI(t *testing.T) { runScripts(t, filepath.Join("testdata", "cli"), scriptFleet) }

// runScripts runs each script against a cluster of its own, so job ids start at 1. The scripts find the examples where users do.
func runScripts(t *testing.T, dir, fleet string) {
	t.Helper()
	examples, err := filepath.Abs(examplesDir)
	require.NoError(t, err)
	testscript.Run(t, testscript.Params{
		Dir:  dir,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": scriptExits, "interrupt": scriptInterrupt, "await": scriptAwait},
		Setup: func(env *testscript.Env) error {
			script, ok := env.T().(testing.TB)
			if !ok {
				return errors.New("the script is not run by a test")
			}
			env.Setenv("BERTH_CONTEXT", harness.Start(script, fleet).ContextFile)
			env.Setenv("PATH", filepath.Dir(harness.Binary)+string(filepath.ListSeparator)+env.Getenv("PATH"))
			return os.CopyFS(filepath.Join(env.WorkDir, "examples"), os.DirFS(examples))
		},
	})
}

// scriptAwait is "await PATTERN berth ARGUMENT…". It repeats the command until a line of its stdout matches.
func scriptAwait(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(20 * time.Millisecond) {
		ts.Check(ts.Exec(args[1], args[2:]...))
		if pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("gave up waiting for %s", pattern)
		}
	}
}

// scriptExits is "exits STATUS berth ARGUMENT…".
func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("the exit status is %d, not %s", status, args[0])
	}
}

// scriptInterrupt is "interrupt PATTERN berth ARGUMENT…". It presses Ctrl-C at the first line that
// matches, and requires exit status 130. Both of the command's streams become the script's stdout.
func scriptInterrupt(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[0])
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, harness.Binary, args[2:]...)
	cmd.Env = append(os.Environ(), "BERTH_CONTEXT="+ts.Getenv("BERTH_CONTEXT"))
	output, err := cmd.StdoutPipe()
	ts.Check(err)
	cmd.Stderr = cmd.Stdout
	ts.Check(cmd.Start())
	interrupted := false
	for lines := bufio.NewScanner(io.TeeReader(output, ts.Stdout())); lines.Scan(); {
		if !interrupted && pattern.Match(lines.Bytes()) {
			interrupted = true
			ts.Check(cmd.Process.Signal(os.Interrupt))
		}
	}
	if err := cmd.Wait(); !interrupted || cmd.ProcessState.ExitCode() != 130 {
		ts.Fatalf("matched: %t; ended with: %v", interrupted, err)
	}
}
