package test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

// numbers is what seq prints.
func numbers(count int) string {
	var all []byte
	for i := range count {
		all = fmt.Appendln(all, i+1)
	}
	return string(all)
}

func TestRotatedOutputSaysWhatIsMissingAndItsTailOutlivesTheNode(t *testing.T) {
	t.Parallel()
	c, work := startWithOwnAgent(t, "{max_output: 1MiB}"), harness.NewWorkdir(t)
	all := numbers(500_000)
	long, short := c.Submit(work.Args("seq 500000")...), c.Submit(work.Args("echo short")...)
	assert.EqualValues(t, len(all), c.Await(long, model.Succeeded).Attempts[0].Tasks[0].OutputBytes)
	c.Await(short, model.Succeeded)
	for _, args := range [][]string{{"logs", long}, {"logs", "-f", long}} {
		kept := c.Run("", args...)
		require.Zero(t, kept.Status, kept.Stderr)
		assert.True(t, strings.HasSuffix(all, kept.Stdout))
		assert.InDelta(t, 896<<10, len(kept.Stdout), 128<<10)
		assert.Contains(t, kept.Stderr, fmt.Sprintf(" %d bytes of output were dropped", len(all)-len(kept.Stdout)))
	}

	files, err := filepath.Glob(filepath.Join(c.dataDir, "output/*/n/0", short+".1.0.log"))
	require.NoError(t, err)
	require.NoError(t, os.Remove(files[0]))
	result := c.Run("", "logs", short)
	assert.Equal(t, "short\n", result.Stdout)
	assert.Regexp(t, "no longer has the output .* stored tail, which lacks nothing", result.Stderr)

	c.agent.Kill()
	result = c.Run("", "logs", long)
	assert.Zero(t, result.Status)
	assert.Equal(t, all[len(all)-64<<10:], result.Stdout)
	assert.Contains(t, result.Stderr, fmt.Sprintf("does not answer; this is only its stored tail, without the %d bytes before", len(all)-64<<10))
	var rest strings.Builder
	require.NoError(t, c.Client.Logs(t.Context(), long, client.LogOptions{Offset: int64(len(all) - 7)}, &rest))
	assert.Equal(t, "500000\n", rest.String())
}

func TestAFollowerThatFallsBehindAccountsForEveryByte(t *testing.T) {
	t.Parallel()
	c, work := startWithOwnAgent(t, "{max_output: 1MiB}"), harness.NewWorkdir(t)
	// That is far more than the sockets between the node and the follower hold.
	all := "first\n" + numbers(5_000_000)
	id := c.Submit(work.Args("echo first; await go; seq 5000000")...)
	offset, gaps := 0, 0
	c.Client.Notify = func(notice string) {
		var dropped int
		_, err := fmt.Sscanf(notice, "job "+id+", rank 0: %d bytes", &dropped)
		require.NoError(t, err, notice)
		offset, gaps = offset+dropped, gaps+1
	}
	require.NoError(t, c.Client.Logs(t.Context(), id, client.LogOptions{Follow: true}, writerFunc(func(data []byte) {
		if offset == 0 {
			work.Touch("go")
			c.Await(id, model.Succeeded)
		}
		require.True(t, bytes.Equal([]byte(all[offset:offset+len(data)]), data), "at %d", offset)
		offset += len(data)
	})))
	assert.Equal(t, len(all), offset)
	assert.Positive(t, gaps)
}

type writerFunc func([]byte)

func (w writerFunc) Write(data []byte) (int, error) {
	w(data)
	return len(data), nil
}
