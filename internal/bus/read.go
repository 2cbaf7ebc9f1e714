package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// readStream hands over every message after a sequence, in order and without a
// gap, until ctx ends or handle fails. It rides out the loss of the broker.
func (c *Conn) readStream(ctx context.Context, stream string, after uint64, handle func(sequence uint64, msg jetstream.Msg) error) error {
	// A bound in bytes, since one message may hold a thousand events.
	const bufferBytes = 16 << 20
	for {
		var messages jetstream.MessagesContext
		err := Retry(ctx, c.Log, "read the stream "+stream, func() error {
			consumer, err := c.JS.OrderedConsumer(ctx, stream, jetstream.OrderedConsumerConfig{
				DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1, InactiveThreshold: time.Minute,
			})
			if err == nil {
				messages, err = consumer.Messages(jetstream.PullMaxBytes(bufferBytes), jetstream.PullHeartbeat(time.Second))
			}
			return err
		})
		if err != nil {
			return err
		}
		if after, err = drain(ctx, messages, after, handle); err != nil {
			return fmt.Errorf("read the stream %s: %w", stream, err)
		}
	}
}

// drain returns no error when the consumer broke, and another should take over from the sequence returned.
func drain(ctx context.Context, messages jetstream.MessagesContext, after uint64, handle func(uint64, jetstream.Msg) error) (uint64, error) {
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for {
		// Stop alone is missed if it comes while the consumer is being replaced, as after a reconnection.
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if errors.Is(err, nats.ErrConnectionClosed) || errors.Is(err, jetstream.ErrConnectionClosed) {
			return after, err
		}
		if err != nil {
			return after, ctx.Err()
		}
		metadata, err := msg.Metadata()
		if err != nil {
			return after, err
		}
		switch sequence := metadata.Sequence.Stream; {
		case sequence <= after:
		case sequence > after+1:
			return after, gap{after + 1, sequence - 1}
		default:
			if err := handle(sequence, msg); err != nil {
				return after, fmt.Errorf("message %d: %w", sequence, err)
			}
			after = sequence
		}
	}
}
