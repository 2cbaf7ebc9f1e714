package bus

import (
	"context"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
)

// MaxTailBytes is how much of a finished task's output is stored.
const MaxTailBytes = 64 << 10

const tailOffsetHeader = "Berth-Offset"

// Tail is the end of a finished task's output.
type Tail struct {
	// Offset is that of the data in the whole output.
	Offset int64
	Data   []byte
}

func tailSubject(node string, task cluster.TaskID) string {
	return TailPrefix + nodelink.Token(node) + "." + task.String()
}

// Message stores the tail when it is published. A repeat replaces it.
func (t Tail) Message(node string, task cluster.TaskID) *nats.Msg {
	return &nats.Msg{Subject: tailSubject(node, task), Header: nats.Header{tailOffsetHeader: {strconv.FormatInt(t.Offset, 10)}}, Data: t.Data}
}

// Tail fails with jetstream.ErrMsgNotFound if none is stored.
func (c *Conn) Tail(ctx context.Context, node string, task cluster.TaskID) (Tail, error) {
	tails, err := c.JS.Stream(ctx, TailStream)
	if err != nil {
		return Tail{}, fmt.Errorf("look up the stream %s: %w", TailStream, err)
	}
	msg, err := tails.GetLastMsgForSubject(ctx, tailSubject(node, task))
	if err != nil {
		return Tail{}, fmt.Errorf("read the tail of task %s: %w", task, err)
	}
	offset, err := strconv.ParseUint(msg.Header.Get(tailOffsetHeader), 10, 62)
	if err != nil {
		return Tail{}, fmt.Errorf("read the offset of the tail of task %s: %w", task, err)
	}
	return Tail{Offset: int64(offset), Data: msg.Data}, nil
}
