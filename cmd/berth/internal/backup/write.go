package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/internal/fields"
)

// historyWait keeps a scheduled backup from waiting for ever for a broker that has gone.
const historyWait = 10 * time.Minute

// Write backs up a cluster, which may be running, as it was after one round. It changes nothing in the broker.
func Write(ctx context.Context, from Broker, out io.Writer) (Summary, error) {
	taken := time.Now().UTC().Truncate(time.Millisecond)
	bounded, cancel := context.WithTimeout(ctx, historyWait)
	defer cancel()
	history, err := from.Internal.ReadHistory(bounded)
	if err != nil {
		return Summary{}, err
	}
	w := format.NewWriter(out)
	c := fields.NewWriter(w)
	codeTime(c, &taken)
	for _, m := range history.Messages() {
		codeMessage(c, &m)
	}
	// These come after the history, so they have all that it counts as recorded. The restored ledger adds the rest.
	counts := map[string]int{}
	for _, stream := range copied {
		if counts[stream], err = writeStream(ctx, from.holding(stream), stream, history.State.Round, c); err != nil {
			return Summary{}, err
		}
	}
	if err = c.Flush(); err == nil {
		err = w.Close()
	}
	if err != nil {
		return Summary{}, fmt.Errorf("write the backup: %w", err)
	}
	return summarize(history, taken, counts), nil
}

var errLaterRound = errors.New("the message is of a later round")

func writeStream(ctx context.Context, conn *bus.Conn, stream string, round uint64, c *fields.Coder) (count int, err error) {
	var cut uint64
	last, err := conn.Scan(ctx, stream, 0, func(m bus.Message) error {
		at, derived := m.Position()
		switch {
		case derived && at.Round > round:
			cut = m.Sequence
			return errLaterRound
		case derived || stream == bus.TailStream:
			codeMessage(c, &m)
			count++
		}
		return c.Err()
	})
	if errors.Is(err, errLaterRound) {
		last, err = cut-1, nil
	}
	codeMessage(c, &bus.Message{Stream: stream, Sequence: last})
	return count, err
}
