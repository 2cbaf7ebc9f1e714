//go:build linux

package nodeagent

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/nodelink"
)

func TestOutputIsFollowedFromBeforeTheStartToTheEnd(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	// The wait outlasts the test's patience, so only a wake-up can answer.
	step := func(offset int, cause func()) nodelink.OutputReply {
		replies := make(chan nodelink.OutputReply, 1)
		go func() { replies <- r.ask(1, offset, time.Hour) }()
		assert.True(t, r.ask(2, 0, 20*time.Millisecond).Unknown, "another request is answered meanwhile")
		cause()
		return receive(t, replies)
	}
	assert.Equal(t, nodelink.OutputReply{Data: []byte("one\n"), Size: 4},
		step(0, func() { r.place(r.script(1, "echo one; await more; echo two; await end")) }))
	assert.Equal(t, nodelink.OutputReply{Size: 4}, r.ask(1, 4, time.Millisecond))
	assert.Equal(t, nodelink.OutputReply{Data: []byte("two\n"), Size: 8}, step(4, func() { r.touch("more") }))
	assert.Equal(t, nodelink.OutputReply{Size: 8, Ended: true}, step(8, func() { r.touch("end") }))
}

func TestOutputComesInBoundedPieces(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startAgent()
	const size = 600_000
	r.place(r.script(1, "head -c 600000 /dev/zero"))
	r.ended(1)
	assert.Len(t, r.ask(1, 0, 0).Data, nodelink.MaxOutputBytes)
	assert.Len(t, r.ask(1, nodelink.MaxOutputBytes, 0).Data, size-nodelink.MaxOutputBytes)
	assert.Equal(t, nodelink.OutputReply{Size: size, Ended: true}, r.ask(1, 2*size, 0))
	assert.Contains(t, r.ask(1, -1, 0).Error, "negative")
}

func TestOutputIsKeptFor30Days(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stop := r.startAgent()
	r.place(r.script(1, "echo quiet; echo > ready; await never"), r.script(2, "echo recent"), r.script(3, "echo old"))
	r.read("ready")
	r.await("the finished tasks are gone", func() bool { return len(r.orders.Tasks) == 1 })
	r.caughtUp()
	// The supervisor takes requests in order, so by this end it has forgotten them.
	r.place(r.script(4, "true"))
	r.ended(4)
	stop()
	for job, days := range map[uint64]int{1: 40, 2: 29, 3: 31} {
		written := time.Now().AddDate(0, 0, -days)
		require.NoError(t, os.Chtimes(r.outputPath(job), written, written))
	}

	r.startAgent()
	r.eventually("the old output is deleted", func() bool { return r.ask(3, 0, 0).Unknown })
	assert.Equal(t, nodelink.OutputReply{Data: []byte("quiet\n"), Size: 6}, r.ask(1, 0, 0))
	assert.Equal(t, nodelink.OutputReply{Data: []byte("recent\n"), Size: 7, Ended: true}, r.ask(2, 0, 0))
}
