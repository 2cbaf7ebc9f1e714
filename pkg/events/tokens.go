package events

import "github.com/berth-scheduler/berth/pkg/model"

// The types of event about tokens and node identities, each with the type of its data. Their subject is token/ID.
const (
	TokenCreated = "io.berth.token.created.v1" // TokenChange
	TokenRevoked = "io.berth.token.revoked.v1" // TokenChange
)

// TokenChange is a token that was made or revoked. It has neither the secret nor its hash.
type TokenChange struct {
	Cause
	Token model.Token `json:"token"`
}
