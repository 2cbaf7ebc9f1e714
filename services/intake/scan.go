package intake

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// endless is the end of a span that follows a stream.
const endless = math.MaxUint64

// span is a stretch of a stream, by sequence.
type span struct {
	after, through uint64
	// since, if set, skips what was stored before it, when after is 0.
	since time.Time
}

// scan hands over the messages of a span, in order.
func scan(ctx context.Context, stream jetstream.Stream, within span, each func(sequence uint64, msg jetstream.Msg) error) error {
	// More than the largest message, and little enough that a short scan does not read far past its end.
	const bufferBytes = 2 << 20
	if within.after >= within.through {
		return nil
	}
	name := stream.CachedInfo().Config.Name
	config := jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: within.after + 1}
	if within.after == 0 && !within.since.IsZero() {
		config = jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: &within.since}
	}
	config.InactiveThreshold = time.Minute
	consumer, err := stream.OrderedConsumer(ctx, config)
	if err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	opened := consumer.CachedInfo()
	defer func() {
		// A consumer that this misses expires by itself.
		go func() { _ = stream.DeleteConsumer(context.WithoutCancel(ctx), opened.Name) }()
	}()
	if within.through != endless && opened.NumPending == 0 {
		return nil
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(bufferBytes), jetstream.PullHeartbeat(time.Second))
	if err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", name, err)
		}
		metadata, err := msg.Metadata()
		if err != nil {
			return fmt.Errorf("read %s: %w", name, err)
		}
		sequence := metadata.Sequence.Stream
		if sequence > within.after && sequence <= within.through {
			if err := each(sequence, msg); err != nil {
				return err
			}
		}
		if sequence >= within.through {
			return nil
		}
	}
}

// crawl is scan without a consumer. It asks for each message, and at the stream's end asks again after a pause.
func crawl(ctx context.Context, stream jetstream.Stream, within span, each func(sequence uint64, data []byte) error) error {
	const pause = 250 * time.Millisecond
	for within.after < within.through {
		msg, err := stream.GetMsg(ctx, within.after+1, jetstream.WithGetMsgSubject(">"))
		switch atEnd := errors.Is(err, jetstream.ErrMsgNotFound); {
		case atEnd && within.through == endless:
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(pause):
			}
		case atEnd || err == nil && msg.Sequence > within.through:
			return nil
		case err != nil:
			return fmt.Errorf("read %s: %w", stream.CachedInfo().Config.Name, err)
		default:
			if err := each(msg.Sequence, msg.Data); err != nil {
				return err
			}
			within.after = msg.Sequence
		}
	}
	return nil
}
