// Package graceful runs an HTTP server that finishes its requests before it stops.
package graceful

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"
)

// Serve returns nil once ctx has ended and the requests under way have been answered, or have had the grace.
func Serve(ctx context.Context, web *http.Server, listener net.Listener, grace time.Duration) error {
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Join(err, web.Close())
	case <-ctx.Done():
	}
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if web.Shutdown(finishing) != nil {
		_ = web.Close() // what is still open has had its time
	}
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Outlast returns a context that ends a while after ctx does, or when it is cancelled.
func Outlast(ctx context.Context, by time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() { time.AfterFunc(by, cancel) })
	return later, func() {
		unwatch()
		cancel()
	}
}
