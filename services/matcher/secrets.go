package matcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/berth-scheduler/berth/internal/admit"
	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/internal/vault"
	"github.com/berth-scheduler/berth/pkg/model"
)

const (
	// waitingAskers bounds the requests that are queued, and those being answered. A node whose request is dropped asks again.
	waitingAskers = 4096
	vaultPatience = 2 * time.Second
)

// secretDesk gives each node the secrets of the tasks that it is about to start.
type secretDesk struct {
	conn         *bus.Conn
	vault        *vault.Vault
	subscription *nats.Subscription
	requests     chan *nats.Msg
	answering    chan struct{}
	// unreadable has the entries that have been found so.
	unreadable sync.Map
}

func openSecretDesk(ctx context.Context, conn *bus.Conn, keys vault.Keys) (d *secretDesk, err error) {
	d = &secretDesk{conn: conn, requests: make(chan *nats.Msg, waitingAskers), answering: make(chan struct{}, waitingAskers)}
	if d.vault, err = vault.Open(ctx, conn, keys); err != nil {
		return nil, err
	}
	if d.subscription, err = conn.NATS.ChanSubscribe(nodelink.SecretSubject("*"), d.requests); err != nil {
		return nil, fmt.Errorf("listen for requests for secrets: %w", err)
	}
	return d, nil
}

// checkKeys names the secrets that this matcher could not give out, before any task depends on it.
// It stops nothing, since those secrets can be applied again only while a matcher runs.
func checkKeys(ctx context.Context, conn *bus.Conn, keys vault.Keys, secrets []model.Resource) {
	if len(secrets) == 0 {
		return
	}
	values, err := vault.Open(ctx, conn, keys)
	if err != nil {
		return
	}
	var unreadable []string
	for _, resource := range secrets {
		secret := resource.(*model.Secret)
		if _, err := values.Get(ctx, secret.Sealed.Entry); errors.Is(err, vault.ErrUnreadable) {
			unreadable = append(unreadable, secret.Name)
		}
	}
	if len(unreadable) > 0 {
		conn.Log.Error().Strs("secrets", unreadable).Msg("secret_keys does not open these secrets, so their tasks will fail to start: add the key, or apply them again")
	}
}

func (d *secretDesk) close() {
	_ = d.subscription.Unsubscribe() // fails only when the connection is closed anyway
}

// serve reads the state now, which must be between rounds, and the vault in the background.
func (d *secretDesk) serve(ctx context.Context, state *cluster.State, msg *nats.Msg) {
	var request nodelink.SecretsRequest
	if json.Unmarshal(msg.Data, &request) != nil || request.Cluster != state.ID {
		return
	}
	// Only the node itself may publish on its subject.
	task := unstartedTask(state, request.Task)
	if task == nil || msg.Subject != nodelink.SecretSubject(task.Node) {
		return
	}
	job := task.Attempt.Job
	granted, problems := admit.Secrets(state, job.User, job.Spec)
	select {
	case d.answering <- struct{}{}:
	default:
		return
	}
	go func() {
		defer func() { <-d.answering }()
		secrets, err := d.open(ctx, granted)
		switch {
		case len(problems) > 0:
			secrets = nodelink.Secrets{Failure: problems[0].Message}
		case errors.Is(err, vault.ErrUnreadable):
			d.conn.Log.Error().Err(err).Stringer("task", request.Task).Msg("a task cannot have its secrets")
			secrets = nodelink.Secrets{Failure: err.Error()}
		case err != nil:
			d.conn.Log.Debug().Err(err).Msg("could not read a secret; its node will ask again")
			return
		}
		reply, _ := json.Marshal(secrets) // plain data
		_ = msg.Respond(reply)            // the node asks again
	}()
}

func unstartedTask(state *cluster.State, id cluster.TaskID) *cluster.Task {
	job := state.Job(id.Job)
	if job == nil || job.Live() == nil || job.Live().Stop != nil {
		return nil
	}
	for _, task := range job.Live().Tasks {
		if task.ID == id && task.Started == 0 && task.Ended == 0 {
			return task
		}
	}
	return nil
}

func (d *secretDesk) open(ctx context.Context, granted admit.Granted) (secrets nodelink.Secrets, err error) {
	ctx, cancel := context.WithTimeout(ctx, vaultPatience)
	defer cancel()
	read := func(secret *model.Secret) (string, error) {
		value, err := d.vault.Get(ctx, secret.Sealed.Entry)
		if err == nil {
			return value, nil
		}
		if errors.Is(err, vault.ErrUnreadable) {
			// A new value may have replaced it since the state was read. The node's next request will show that.
			if _, again := d.unreadable.LoadOrStore(secret.Sealed.Entry, true); !again {
				err = errors.New("it may have been replaced")
			}
		}
		return "", fmt.Errorf("the secret %q: %w", secret.Name, err)
	}
	secrets.Env = map[string][]byte{}
	for _, variable := range slices.Sorted(maps.Keys(granted.Variables)) {
		value, err := read(granted.Variables[variable])
		if err != nil {
			return secrets, err
		}
		secrets.Env[variable] = []byte(value)
	}
	if granted.Pull != nil {
		login := *granted.Pull.Registry
		password, err := read(granted.Pull)
		if err != nil {
			return secrets, err
		}
		login.Password, secrets.Login = &password, &login
	}
	return secrets, nil
}
