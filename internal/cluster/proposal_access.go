package cluster

import "github.com/berth-scheduler/berth/pkg/model"

// AddCredential stores a credential whose ID, Kind, Hash, Name, User and Nodes are set. The matcher sets the rest.
//
// For a node identity it is an enrolment: the request's Credential is the join token, and its User is ByNode of one of the nodes.
// Repeating an enrolment with the same secret changes nothing and is no error.
type AddCredential struct {
	Request
	New Credential `json:"new"`
	// Lifetime is left out for the kind's default, and 0 for never. A node identity never expires.
	Lifetime *model.Duration `json:"lifetime,omitempty"`
}

// RevokeCredential ends a credential. Revoking it again changes nothing and is no error.
type RevokeCredential struct {
	Request
	Token string `json:"token"`
	// Configured is the token, if it is one of server.yaml.
	Configured *Credential `json:"configured,omitempty"`
}
