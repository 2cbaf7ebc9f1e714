package bus

import (
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// cloudEvent wraps internal data as a binary-mode CloudEvent. The type's version is the stored format's.
func cloudEvent(subject, eventType, source, id string, data []byte) *nats.Msg {
	return &nats.Msg{Subject: subject, Data: data, Header: nats.Header{
		"ce-specversion": {"1.0"}, typeHeader: {eventType}, "ce-source": {source}, idHeader: {id},
	}}
}

const (
	typeHeader = "ce-type"
	idHeader   = "ce-id"
)

func checkFormat(msg jetstream.Msg, want string) error {
	if got := msg.Headers().Get(typeHeader); got != want {
		return fmt.Errorf("its format is %q, and this Berth reads %q", got, want)
	}
	return nil
}
