// Package docker runs tasks' containers through the Docker Engine API.
package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
)

// Engine is an engine's address, as in unix:///var/run/docker.sock.
//
// Each call has a connection of its own and agrees on a version of the API anew, as an engine may come back upgraded.
type Engine string

// Find returns the given address, else that in DOCKER_HOST, else the standard one.
func Find(given string) Engine {
	return Engine(cmp.Or(given, os.Getenv(client.EnvOverrideHost), client.DefaultDockerHost))
}

// Validate refuses an address that cannot be used.
func (e Engine) Validate() error {
	if scheme, rest, _ := strings.Cut(string(e), "://"); rest == "" || scheme != "tcp" && (scheme != "unix" || rest[0] != '/') {
		return fmt.Errorf("%q is neither unix:///PATH nor tcp://HOST:PORT", string(e))
	}
	return nil
}

// Socket is empty for an engine that is reached over TCP.
func (e Engine) Socket() string {
	if path, found := strings.CutPrefix(string(e), "unix://"); found {
		return path
	}
	return ""
}

// ErrAway marks the errors of an engine that gave no answer, as opposed to a refusal.
var ErrAway = errors.New("cannot reach the Docker engine")

// IsGone reports whether the engine has no such container or image.
func IsGone(err error) bool { return errdefs.IsNotFound(err) }

func (e Engine) connect(ctx context.Context) (*client.Client, error) {
	if err := e.Validate(); err != nil {
		return nil, fmt.Errorf("the Docker engine's address %w", err)
	}
	api, err := client.New(client.WithHost(string(e)))
	if err != nil {
		return nil, fmt.Errorf("the Docker engine's address %s: %w", e, err)
	}
	if _, err := api.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true}); err != nil {
		_ = api.Close()
		return nil, e.away(err)
	}
	return api, nil
}

// away words the cause the same way each time, since a node's condition quotes it.
func (e Engine) away(err error) error {
	cause := err.Error()
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		cause = "it does not answer"
	case errors.Is(err, os.ErrPermission), strings.Contains(cause, "permission denied"):
		cause = "the agent's user may not use its socket"
	case client.IsErrConnectionFailed(err):
		cause = "it is not running"
	}
	return fmt.Errorf("%w at %s: %s", ErrAway, e, cause)
}

// explain tells a refusal, which it gives in the engine's words, from a broken connection.
func (e Engine) explain(err error) error {
	const preface = "Error response from daemon: "
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), preface):
		return refusal{err, strings.Replace(err.Error(), preface, "", 1)}
	}
	return e.away(err)
}

type refusal struct {
	cause error
	text  string
}

func (r refusal) Error() string { return r.text }
func (r refusal) Unwrap() error { return r.cause }

func call[T any](ctx context.Context, e Engine, do func(*client.Client) (T, error)) (result T, err error) {
	api, err := e.connect(ctx)
	if err != nil {
		return result, err
	}
	defer func() { _ = api.Close() }()
	result, err = do(api)
	return result, e.explain(err)
}
