package scaler

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/pkg/model"
)

// ExitNoCapacity is the exit status by which a start command says that no such node is to be had. It is EX_TEMPFAIL.
const ExitNoCapacity = 75

const (
	// tailBytes is how much of a failed command's output goes into the log, and from there to users.
	tailBytes = 512
	// outputPatience is how long the output may stay open after a failure, as when a daemon has it.
	outputPatience = time.Second
)

// command is one of the provider's, for one node.
type command struct {
	verb      verb
	args, env []string
	timeout   model.Duration
}

// run returns an error that is fit for users. What a command leaves running is killed only if it fails.
func (c command) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(c.timeout))
	defer cancel()
	// Given any other writer, Wait would wait for a daemon to close it.
	reader, writer, err := os.Pipe()
	if err != nil {
		return c.explain(ctx, err, "")
	}
	var output tail
	drained := make(chan struct{})
	go func() {
		// This goes on for as long as a daemon writes, which a closed pipe would kill.
		_, _ = io.Copy(&output, reader)
		_ = reader.Close()
		close(drained)
	}()
	cmd := exec.CommandContext(ctx, c.args[0], c.args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = c.env, writer, writer
	err = runInGroup(cmd)
	if _ = writer.Close(); err == nil {
		return nil
	}
	cancel()
	select {
	case <-drained:
	case <-time.After(outputPatience):
	}
	return c.explain(ctx, err, output.String())
}

func (c command) explain(ctx context.Context, err error, output string) error {
	if output != "" {
		output = ": " + output
	}
	exit, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case ran && exit.ExitCode() == ExitNoCapacity && c.verb == start:
		return errors.New("no capacity" + output)
	case ran && exit.Exited():
		return fmt.Errorf("the %s command exited with status %d%s", c.verb, exit.ExitCode(), output)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("the %s command timed out after %s%s", c.verb, c.timeout, output)
	case ran:
		return fmt.Errorf("the %s command was ended by a %w%s", c.verb, exit, output)
	}
	return fmt.Errorf("the %s command could not be run: %w", c.verb, err)
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
	cut  bool
}

func (t *tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cut = t.cut || len(t.data)+len(data) > tailBytes
	t.data = append(t.data, data[max(len(data)-tailBytes, 0):]...)
	t.data = t.data[max(len(t.data)-tailBytes, 0):]
	return len(data), nil
}

// String is one line of valid UTF-8.
func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := strings.Join(strings.Fields(strings.ToValidUTF8(string(t.data), "?")), " ")
	if t.cut {
		return "…" + text
	}
	return text
}
