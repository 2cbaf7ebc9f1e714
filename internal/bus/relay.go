package bus

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
)

const (
	berthPrefix = "berth."
	// relayPrefix takes the place of berthPrefix in what nodes send to a replicated or a public stream.
	relayPrefix = "berth.relay."
	// relayWindow bounds the messages that await the stream's answer.
	relayWindow = 4096
)

// RelayNodes passes what nodes send on to such streams, until ctx ends. It drops the
// headers that JetStream obeys, since one wrong Nats-Expected-Last-Msg-Id disables such a stream.
//
// Every relay passes on every message, so that a frozen one delays none, and the stream keeps the first.
func (c *Conn) RelayNodes(ctx context.Context) error {
	window := make(chan struct{}, relayWindow)
	subscription, err := c.subscribe(ctx, relayPrefix+">", func(msg *nats.Msg) {
		// The telemetry stream is in another account, from which no answer comes.
		if msg.Reply == "" || strings.HasPrefix(msg.Subject, relayPrefix+"telemetry.") {
			_ = c.NATS.PublishMsg(relayed(msg)) // its sender accepts that it may be lost
			return
		}
		window <- struct{}{}
		go func() {
			defer func() { <-window }()
			c.relay(ctx, msg)
		}()
	})
	if err != nil {
		return err
	}
	<-ctx.Done()
	_ = subscription.Unsubscribe() // fails only when the connection is closed anyway
	return ctx.Err()
}

// relay may stay silent, since a node sends again what was not answered.
func (c *Conn) relay(ctx context.Context, msg *nats.Msg) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer, err := c.NATS.RequestMsgWithContext(ctx, relayed(msg))
	const anotherRelayIsAhead = `"err_code":10158`
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		_ = msg.Respond([]byte(`{"error":{"code":503,"description":"the stream has no leader"}}`))
	case err == nil && !strings.Contains(string(answer.Data), anotherRelayIsAhead):
		_ = msg.Respond(answer.Data)
	}
}

func relayed(msg *nats.Msg) *nats.Msg {
	out := &nats.Msg{Subject: berthPrefix + strings.TrimPrefix(msg.Subject, relayPrefix), Header: nats.Header{}, Data: msg.Data}
	for name, values := range msg.Header {
		if lower := strings.ToLower(name); strings.HasPrefix(lower, "ce-") || lower == "content-type" || name == tailOffsetHeader {
			out.Header[name] = values
		}
	}
	// The subject is part of the id, so that no node can use up another's.
	id := sha256.New()
	_, _ = fmt.Fprintf(id, "%s %q %s", out.Subject, out.Header, out.Data)
	out.Header.Set(nats.MsgIdHdr, base64.RawURLEncoding.EncodeToString(id.Sum(nil)[:18]))
	return out
}
