package admit

import (
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Actor is an authenticated user, and the role that they have now.
type Actor struct {
	User string
	Role model.Role
}

// Identify returns who a request acts as, unless its credential or its user has ceased to count.
func Identify(s *cluster.State, now cluster.Time, request *cluster.Request) (Actor, *cluster.Refusal) {
	role, err := s.Access().Role(request.User, request.Credential, request.Bootstrap, now)
	if err != nil {
		return Actor{}, cluster.Refuse(cluster.Unauthorized, "", "", "%v", err)
	}
	return Actor{request.User, role}, nil
}

// Admin reports whether the actor may do anything.
func (a Actor) Admin() bool { return a.Role == model.Admin }

// Owns reports whether what belongs to the owner is the actor's business.
func (a Actor) Owns(owner string) bool { return a.Admin() || a.User == owner }

// Needs returns nil if the actor has the role that an action needs.
func (a Actor) Needs(role model.Role, action string) *cluster.Refusal {
	if a.Role.Includes(role) {
		return nil
	}
	return cluster.Refuse(cluster.Forbidden, "", "", "%s has the role %s, and it takes the role %s to %s", a.User, a.Role, role, action)
}
