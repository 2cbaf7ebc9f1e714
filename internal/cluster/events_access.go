package cluster

import (
	"fmt"
	"maps"
	"time"

	"github.com/berth-scheduler/berth/pkg/model"
)

// deadCredentialsKept is how long an expired or revoked credential is still listed, and refused with that reason.
const deadCredentialsKept = model.Duration(30 * 24 * time.Hour)

func (s *State) setUser(user *model.User) {
	next := *s.access
	next.users, next.deleted = maps.Clone(next.users), maps.Clone(next.deleted)
	next.users[user.Name] = user
	delete(next.deleted, user.Name)
	s.access = &next
}

func (s *State) removeUser(name string) {
	next := *s.access
	next.users, next.deleted = maps.Clone(next.users), maps.Clone(next.deleted)
	delete(next.users, name)
	next.deleted[name] = true
	s.access = &next
}

// setCredential adds or replaces one, and forgets those that have long been dead.
func (s *State) setCredential(c *Credential) {
	next := *s.access
	next.credentials = maps.Clone(next.credentials)
	longAgo := s.Now.Add(-deadCredentialsKept)
	maps.DeleteFunc(next.credentials, func(_ string, old *Credential) bool {
		// A token of server.yaml would work again if it were forgotten.
		return old.Bootstrap == "" && (old.Revoked != 0 && old.Revoked < longAgo || old.Expires != 0 && old.Expires < longAgo)
	})
	next.credentials[c.ID] = c
	if c.Kind == model.NodeToken {
		next.identities = maps.Clone(next.identities)
		for _, node := range c.Nodes {
			if next.identities[node] = c.ID; c.Revoked != 0 {
				delete(next.identities, node)
			}
		}
	}
	s.access = &next
}

// CredentialAdded stores a new credential.
type CredentialAdded struct {
	Credential Credential `json:"credential"`
}

func (e *CredentialAdded) apply(s *State, _ string) error {
	c := e.Credential
	if s.access.Credential(c.ID) != nil {
		return fmt.Errorf("the credential %s exists", c.ID)
	}
	for _, node := range c.Nodes {
		if c.Kind == model.NodeToken && s.access.NodeIdentity(node) != nil {
			return fmt.Errorf("node %s has an identity", node)
		}
	}
	s.setCredential(&c)
	return nil
}

// CredentialRevoked ends a credential for good. It has all of it, since the state lacks a token of server.yaml until now.
type CredentialRevoked struct {
	Credential Credential `json:"credential"`
}

func (e *CredentialRevoked) apply(s *State, _ string) error {
	c := e.Credential
	if stored := s.access.Credential(c.ID); stored != nil && stored.Revoked != 0 {
		return fmt.Errorf("the credential %s is revoked", c.ID)
	}
	c.Revoked = s.Now
	s.setCredential(&c)
	return nil
}
