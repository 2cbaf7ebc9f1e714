//go:build linux

package nodeagent

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/bus"
)

func (r *rig) tail(job uint64) (tail bus.Tail) {
	r.t.Helper()
	r.eventually("the tail is stored", func() bool {
		var err error
		tail, err = r.conn.Tail(r.t.Context(), testNode.Name, taskID(job))
		return err == nil
	})
	return tail
}

func TestATailIsSentAheadOfTheEnd(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	r.place(r.script(1, "await go"), r.script(2, "await go; head -c 70000 /dev/zero; echo end"))
	r.started(1)
	r.started(2)
	published, err := r.conn.NATS.SubscribeSync("berth.*.>")
	require.NoError(t, err)
	require.NoError(t, r.conn.NATS.Flush())
	r.touch("go")
	for {
		msg, err := published.NextMsg(patience)
		require.NoError(t, err)
		if strings.HasPrefix(msg.Subject, bus.TailPrefix) {
			break
		}
		require.NotContains(t, string(msg.Data), "70004", "the end came first")
	}
	assert.EqualValues(t, 70_004, r.ended(2).OutputBytes)
	assert.Equal(t, bus.Tail{Offset: 70_004 - bus.MaxTailBytes, Data: append(make([]byte, bus.MaxTailBytes-4), "end\n"...)}, r.tail(2))
	assert.Zero(t, r.ended(1).OutputBytes)
}

func TestATailThatFailsHoldsUpNoReportAndIsSentAgain(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]bool{"by the same agent": false, "by the next agent": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			require.NoError(t, r.conn.JS.DeleteStream(t.Context(), bus.TailStream))
			stop := r.startAgent()
			r.place(r.script(1, "echo one"))
			r.ended(1)
			r.caughtUp()
			r.place(r.script(2, "await go; echo two; echo $$ >pid"))
			r.started(2)
			if restart {
				stop()
			}
			r.touch("go")
			pid := r.pid("pid")
			r.eventually("the task ends", func() bool { return !alive(pid) })
			require.NoError(t, r.conn.EnsureStreams(t.Context()))
			if restart {
				r.startAgent()
			}
			assert.Equal(t, []string{"one\n", "two\n"}, []string{string(r.tail(1).Data), string(r.tail(2).Data)})
		})
	}
}

func TestRotatedOutputIsFollowedAndExpiresWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stop := r.startAgentWith(TaskSettings{MaxOutput: 1})
	const size = 2 << 20
	r.place(r.script(1, "head -c 2097152 /dev/zero; await more; echo more; await end"))
	r.eventually("the output is written", func() bool { return r.ask(1, size, 0).Size == size })
	assert.EqualValues(t, 1<<20-5, r.ask(1, 5, 0).Skipped)

	// The newest segment is full, so the next byte goes to a file that does not exist yet.
	followed := make(chan string, 1)
	go func() { followed <- string(r.ask(1, size, time.Hour).Data) }()
	assert.True(t, r.ask(2, 0, 20*time.Millisecond).Unknown)
	r.touch("more")
	assert.Equal(t, "more\n", receive(t, followed))

	r.touch("end")
	r.ended(1)
	r.tail(1)
	r.caughtUp()
	r.place(r.script(2, "true"))
	r.ended(2)
	stop()
	old := time.Now().AddDate(0, 0, -31)
	require.NoError(t, os.Chtimes(r.outputPath(1), old, old))
	r.startAgent()
	r.eventually("the segments are deleted", func() bool {
		_, err := os.Stat(r.outputPath(1) + ".d")
		return errors.Is(err, fs.ErrNotExist)
	})
	assert.True(t, r.ask(1, 0, 0).Unknown)
}
