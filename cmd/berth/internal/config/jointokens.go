package config

import (
	"time"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// LongestJoinToken is how long the log remembers a revoked token. One that outlasted that would come back.
const LongestJoinToken = 30 * 24 * time.Hour

// JoinToken lets a cluster's first nodes enrol before anyone has made a token. Only its hash is kept.
type JoinToken struct {
	SHA256  string    `json:"sha256"`
	Expires time.Time `json:"expires"`
}

func (t JoinToken) validate() (ps model.Problems) {
	checkHash(&ps, "sha256", t.SHA256)
	if t.Expires.IsZero() || time.Until(t.Expires) > LongestJoinToken {
		ps.Add("expires", "berth token join makes one that lasts longer", "it must be a time within the next 30 days, or in the past")
	}
	return ps
}

func checkHash(ps *model.Problems, field, hash string) {
	if !hexHash.MatchString(hash) {
		ps.Add(field, "make it with: printf %s TOKEN | sha256sum", "it is not 64 lower-case hex digits")
	}
}

func (s *Server) joinTokens() (tokens []cluster.Credential) {
	for _, t := range s.JoinTokens {
		tokens = append(tokens, cluster.Credential{
			ID: cluster.CredentialID(t.SHA256), Kind: model.JoinToken, Hash: t.SHA256, Name: "from server.yaml", Expires: cluster.TimeOf(t.Expires),
		})
	}
	return tokens
}
