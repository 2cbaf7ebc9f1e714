package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth-scheduler/berth/internal/cluster"
)

// History is what a cluster's state is made from: a snapshot, the log after it, the proposals that
// no commit has answered yet, and the values of the secrets.
type History struct {
	// State is as it was after the last commit.
	State *cluster.State

	base                       manifest
	parts, log, inbox, secrets []Message
	reader                     logReader
}

// ReadHistory copies the history of a live cluster, and replays the copy.
func (c *Conn) ReadHistory(ctx context.Context) (*History, error) {
	// A trim may overtake the copy, and so may the removal of a secret's old value.
	const tries = 5
	for try := 1; ; try++ {
		messages, err := c.copyHistory(ctx)
		if err != nil && !isGap(err) {
			return nil, err
		}
		var h *History
		if err == nil {
			h, err = Replay(messages)
		}
		switch {
		case err != nil && (!isGap(err) || try == tries):
			return nil, damaged(err)
		case err != nil:
		case len(h.secretsWithoutValue()) == 0:
			return h, nil
		case try == tries:
			c.Log.Warn().Strs("secrets", h.secretsWithoutValue()).Msg("the broker has no value for these secrets")
			return h, nil
		}
	}
}

func (h *History) secretsWithoutValue() (names []string) {
	stored := map[string]bool{}
	for _, m := range h.secrets {
		stored[m.Subject] = true
	}
	for name, secret := range h.State.Secrets {
		if !stored[SecretPrefix+secret.Sealed.Entry] {
			names = append(names, name)
		}
	}
	return names
}

func (c *Conn) copyHistory(ctx context.Context) ([]Message, error) {
	base, err := c.loadSnapshot(ctx, 0)
	if err != nil {
		return nil, err
	}
	messages := (&History{base: base.manifest, parts: base.parts}).Messages()
	keep := func(m Message) error {
		messages = append(messages, m)
		return nil
	}
	last, err := c.Scan(ctx, LogStream, base.Log.Sequence, keep)
	if err != nil {
		return nil, err
	}
	switch read := max(base.Log.Sequence, lastOf(messages, LogStream)); {
	case last < read:
		return nil, damaged(shorterThan(last, read))
	case last > read:
		return nil, gap{read + 1, last}
	case last == 0:
		return nil, errors.New("the broker holds no cluster: no matcher has written to it")
	}
	// Straight after the log, since the value of a secret is removed when the log names another.
	if _, err := c.Scan(ctx, SecretStream, 0, keep); err != nil {
		return nil, err
	}
	_, err = c.Scan(ctx, InboxStream, base.Inbox, keep)
	return messages, err
}

func lastOf(messages []Message, stream string) uint64 {
	if len(messages) == 0 || messages[len(messages)-1].Stream != stream {
		return 0
	}
	return messages[len(messages)-1].Sequence
}

// Messages lists what Replay makes the same history from.
func (h *History) Messages() []Message {
	messages := append([]Message(nil), h.parts...)
	if len(h.parts) > 0 {
		msg := h.base.message()
		messages = append(messages, Message{Stream: SnapshotStream, Sequence: h.base.sequence, Subject: msg.Subject, Header: msg.Header, Data: msg.Data})
	}
	return append(append(append(messages, h.log...), h.secrets...), h.inbox...)
}

// InHistory reports whether a stream's messages are among those of a History.
func InHistory(stream string) bool { return isTrimmed(stream) || stream == SecretStream }

// Replay checks a history's messages as a follower would.
func Replay(messages []Message) (*History, error) {
	h := &History{State: cluster.New()}
	for _, m := range messages {
		if err := h.add(m); err != nil {
			return nil, fmt.Errorf("message %d of %s: %w", m.Sequence, m.Stream, err)
		}
	}
	return h, nil
}

func (h *History) add(m Message) (err error) {
	switch {
	case m.Subject == manifestSubject:
		if h.base, err = decodeManifest(m); err == nil {
			h.State, err = h.base.open(h.parts)
			h.reader = logReaderAt(h.base.Log)
		}
		return err
	case m.Stream == SnapshotStream:
		h.parts = append(h.parts, m)
	case m.Stream == SecretStream:
		h.secrets = append(h.secrets, m)
	case m.Stream == LogStream:
		if due := h.reader.read.Sequence + 1; m.Sequence != due {
			return gap{due, m.Sequence - 1}
		}
		h.log = append(h.log, m)
		commit, err := h.reader.add(m.Header, m.Data)
		if commit == nil {
			return err
		}
		return h.State.ApplyCommit(commit)
	case m.Sequence > h.State.Inbox:
		if due := h.State.Inbox + uint64(len(h.inbox)) + 1; m.Sequence != due {
			return gap{due, m.Sequence - 1}
		}
		h.inbox = append(h.inbox, m)
	}
	return nil
}
