package bus

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/berth-scheduler/berth/internal/cluster"
)

// A sweep misses a client that is just being let in, and those of a server that is cut off. So it
// is repeated, at intervals that grow from the first of these to the second.
const firstResweep, lastResweep = time.Second, time.Minute

// connectionsPage keeps a server's list of connections inside one message.
const connectionsPage = 4096

// keepEvicting closes the connections of credentials that have ended, until ctx ends.
func (g *Gate) keepEvicting(ctx context.Context) {
	for wait := firstResweep; ctx.Err() == nil; wait = min(2*wait, lastResweep) {
		access, changed := g.current()
		var again <-chan time.Time
		if slices.ContainsFunc(access.Credentials(), func(c *cluster.Credential) bool { return c.Revoked != 0 }) {
			again = time.After(wait)
			if err := g.evict(ctx, access); err != nil && ctx.Err() == nil {
				g.conn.Log.Warn().Err(err).Msg("cannot look for connections whose credential is revoked; trying again")
			}
		}
		select {
		case <-changed:
			wait = firstResweep / 2
		case <-again:
		case <-ctx.Done():
		}
	}
}

func (g *Gate) evict(ctx context.Context, access *cluster.Access) error {
	for offset, total := 0, 1; offset < total; offset += connectionsPage {
		request := server.ConnzOptions{Username: true, Offset: offset, Limit: connectionsPage}
		err := askServers(ctx, g.conn, connectionsSubject, request, func(answer serverAnswer[server.Connz]) bool {
			if answer.Data == nil {
				return true
			}
			total = max(total, answer.Data.Total)
			for _, client := range answer.Data.Conns {
				_, id := cluster.ParseLogin(client.AuthorizedUser)
				// One that is unknown here may be newer than this copy of the state.
				if cause := access.Check(id, cluster.TimeOf(time.Now())); cause != nil && !errors.Is(cause, cluster.ErrUnknownToken) {
					g.kick(ctx, answer.Server.ID, client, cause)
				}
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// kick leaves a failure to the next sweep. Often another gate was quicker.
func (g *Gate) kick(ctx context.Context, serverID string, client *server.ConnInfo, cause error) {
	_ = askServers(ctx, g.conn, kickPrefix+serverID, server.KickClientReq{CID: client.Cid}, func(answer serverAnswer[struct{}]) bool {
		if answer.Error == nil {
			g.conn.Log.Info().Str("login", client.AuthorizedUser).Str("from", client.IP).Str("cause", cause.Error()).Msg("closed a connection to the broker")
		}
		return false
	})
}
