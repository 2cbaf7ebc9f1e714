package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

const (
	// positionHeader ties a message to the event of the log that it was made from.
	positionHeader = "Berth-Position"

	// An atomic batch costs about as much as this many single messages, whatever its size.
	batchFrom = 8
	// maxBatch is the broker's limit on one atomic batch.
	maxBatch      = 1000
	maxBatchBytes = 4 << 20
)

// Position is an event's place in the log.
type Position struct {
	Round uint64
	Index int
}

func (p Position) compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Round, other.Round), cmp.Compare(p.Index, other.Index))
}

// Position is false for a message that no projection wrote to its stream.
func (m Message) Position() (at Position, ours bool) {
	_, err := fmt.Sscanf(m.Header.Get(positionHeader), m.Stream+" %d %d", &at.Round, &at.Index)
	return at, err == nil
}

// Entry is a message that was made from an event of the log.
type Entry struct {
	Position
	Msg *nats.Msg
}

// Projection writes a stream that is derived from the log, with no gap and no duplicate.
//
// The stream is its own cursor: every message carries its position, and every
// write expects the last sequence. A crash, a lost answer or a rival writer all end in reading the cursor again.
type Projection struct {
	conn   *Conn
	stream string

	known    bool
	sequence uint64
	written  Position
}

// Projection returns a writer for a stream, for use by one goroutine.
func (c *Conn) Projection(stream string) *Projection { return &Projection{conn: c, stream: stream} }

// Write stores those of the entries that the stream lacks, and keeps trying until ctx ends.
// They must be in order, and leave out nothing that follows what the stream has.
func (p *Projection) Write(ctx context.Context, entries []Entry) error {
	return Retry(ctx, p.conn.Log, "write the stream "+p.stream, func() error {
		for len(entries) > 0 {
			if err := p.findCursor(ctx); err != nil {
				return err
			}
			for len(entries) > 0 && entries[0].compare(p.written) <= 0 {
				entries = entries[1:]
			}
			if err := p.writeSome(ctx, entries); err != nil {
				p.known = false
				return err
			}
		}
		return nil
	})
}

func (p *Projection) writeSome(ctx context.Context, entries []Entry) error {
	var batch []*nats.Msg
	bytes := 0
	for _, e := range entries {
		if len(batch) == maxBatch || bytes > maxBatchBytes || len(batch) == 1 && len(entries) < batchFrom {
			break
		}
		// A copy, since publishing adds headers that a retry must not repeat.
		msg := &nats.Msg{Subject: e.Msg.Subject, Data: e.Msg.Data, Header: nats.Header{}}
		maps.Copy(msg.Header, e.Msg.Header)
		msg.Header.Set(positionHeader, fmt.Sprintf("%s %d %d", p.stream, e.Round, e.Index))
		batch, bytes = append(batch, msg), bytes+len(msg.Data)
	}
	if len(batch) == 0 {
		return nil
	}
	batch[0].Header.Set(jetstream.ExpectedLastSeqHeader, strconv.FormatUint(p.sequence, 10))
	var err error
	if len(batch) == 1 {
		err = p.conn.publish(ctx, batch[0])
	} else {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		_, err = jetstreamext.PublishMsgBatch(ctx, p.conn.JS, batch)
	}
	if err == nil {
		p.sequence, p.written = p.sequence+uint64(len(batch)), entries[len(batch)-1].Position
	}
	return err
}

// findCursor passes over messages that are not the ledger's. In the public
// account, an outsider can have the broker deliver one onto a stream's subject.
func (p *Projection) findCursor(ctx context.Context) error {
	if p.known {
		return nil
	}
	stream, err := p.conn.JS.Stream(ctx, p.stream)
	if err != nil {
		return err
	}
	state := stream.CachedInfo().State
	p.sequence, p.written = state.LastSeq, Position{}
	for sequence := state.LastSeq; sequence >= max(state.FirstSeq, 1); sequence-- {
		msg, err := stream.GetMsg(ctx, sequence)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		if at, ours := (Message{Stream: p.stream, Header: msg.Header}).Position(); ours {
			p.written = at
			break
		}
	}
	p.known = true
	return nil
}
