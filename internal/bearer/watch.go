package bearer

import (
	"context"
	"errors"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// ErrRoleLowered ends a request whose user lacks the role that it is watched for.
var ErrRoleLowered = errors.New("the user's role was lowered while the request was under way")

type watch struct {
	pass Pass
	role model.Role
	end  context.CancelCauseFunc
}

// Follow brings the gate up to a point of the log, and ends the requests that no longer pass. It does not block.
func (g *Gate) Follow(access *cluster.Access) {
	if g.access.Swap(access) == access {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for w := range g.watches {
		g.review(w)
	}
}

func (g *Gate) review(w *watch) {
	if role, err := g.Role(w.pass); err != nil {
		w.end(err)
	} else if !role.Includes(w.role) {
		w.end(ErrRoleLowered)
	}
}

// Watch returns a context that ends when the pass is revoked or expires, or its user is deleted or no longer has the role.
// The caller must call stop.
func (g *Gate) Watch(ctx context.Context, pass Pass, role model.Role) (watched context.Context, stop func()) {
	stopTimer := func() {}
	if c := pass.Credential; c != nil && c.Expires != 0 {
		ctx, stopTimer = context.WithDeadlineCause(ctx, c.Expires.UTC(), cluster.ErrExpired)
	}
	w := &watch{pass: pass, role: role}
	watched, w.end = context.WithCancelCause(ctx)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.watches[w] = struct{}{}
	g.review(w)
	return watched, func() {
		w.end(nil)
		stopTimer()
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.watches, w)
	}
}
