package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// What the internal account imports from the system account.
const (
	settingsSubject    = "broker.settings"
	accountsSubject    = "broker.accounts"
	connectionsSubject = "broker.connections"
	kickPrefix         = "broker.kick."
)

// stragglerWait is how long the other servers get once one has answered, since some may be down.
const stragglerWait = time.Second

// serverAnswer is one server's answer to a monitoring request.
type serverAnswer[T any] struct {
	Server server.ServerInfo `json:"server"`
	Data   *T                `json:"data"`
	Error  *server.ApiError  `json:"error"`
}

// askServers hands over each server's answer, until take wants no more or no more come. Getting none is an error.
func askServers[T any](ctx context.Context, c *Conn, subject string, request any, take func(serverAnswer[T]) (more bool)) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	answers, err := c.NATS.SubscribeSync(c.NATS.NewInbox())
	if err != nil {
		return err
	}
	defer func() { _ = answers.Unsubscribe() }()
	if err := c.NATS.PublishRequest(subject, answers.Subject, body); err != nil {
		return err
	}
	alone := c.NATS.ConnectedClusterName() == ""
	for wait := requestTimeout; ; wait = stragglerWait {
		waiting, cancel := context.WithTimeout(ctx, wait)
		msg, err := answers.NextMsgWithContext(waiting)
		cancel()
		if wait == stragglerWait && errors.Is(err, context.DeadlineExceeded) {
			return nil
		} else if err != nil {
			return err
		}
		var answer serverAnswer[T]
		if err := json.Unmarshal(msg.Data, &answer); err != nil {
			return fmt.Errorf("read the answer on %s: %w", subject, err)
		}
		if !take(answer) || alone {
			return nil
		}
	}
}

// subscribe waits for the broker to take a subscription.
func (c *Conn) subscribe(ctx context.Context, subject string, handle nats.MsgHandler) (subscription *nats.Subscription, err error) {
	err = Retry(ctx, c.Log, "subscribe to "+subject, func() (err error) {
		subscription, err = c.NATS.Subscribe(subject, handle)
		return err
	})
	return subscription, err
}
