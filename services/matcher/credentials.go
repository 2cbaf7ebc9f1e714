package matcher

import (
	"github.com/berth-scheduler/berth/internal/admit"
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

func (c *Core) addCredential(p *cluster.AddCredential) cluster.Receipt {
	credential, refusal := admit.Credential(c.state, c.now, p)
	if refusal != nil || credential == nil {
		return cluster.Receipt{Refusal: refusal}
	}
	if credential.Kind.OfUser() && c.state.Access().User(credential.User) == nil {
		// Only server.yaml knows this user so far, and the new token needs a role.
		c.emit(p.User, &cluster.ResourceApplied{Resource: model.Object{Resource: &model.User{Name: p.User, Role: p.Bootstrap}}})
	}
	c.emit(p.User, &cluster.CredentialAdded{Credential: *credential})
	return cluster.Receipt{}
}

func (c *Core) revokeCredential(who admit.Actor, p *cluster.RevokeCredential) cluster.Receipt {
	credential, refusal := admit.Revocation(c.state, who, p)
	if refusal == nil {
		c.revoke(p.User, credential)
	}
	return cluster.Receipt{Refusal: refusal}
}

func (c *Core) revoke(by string, credential *cluster.Credential) {
	if credential.Revoked != 0 {
		return
	}
	c.emit(by, &cluster.CredentialRevoked{Credential: *credential})
	for _, name := range credential.Nodes {
		if n := c.state.Nodes[name]; credential.Kind == model.NodeToken && n != nil && !n.Lost {
			c.lose(n, "its identity was revoked")
		}
	}
}

// revokeAllOf leaves a later user of the same name none of this one's tokens. The nodes that they enrolled stay.
func (c *Core) revokeAllOf(by, user string) {
	for _, credential := range c.state.Access().Credentials() {
		if credential.User == user || credential.Kind == model.JoinToken && credential.Creator == user {
			c.revoke(by, credential)
		}
	}
}
