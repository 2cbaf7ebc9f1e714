package intake_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
)

func TestATokenThatAwaitsAMatcherIsToldAndWorksFromItsCommitToItsRevocation(t *testing.T) {
	s := newSite(t)
	token, err := s.client("bob").CreateToken(t.Context(), client.TokenRequest{})
	_, stored := errors.AsType[*client.UnconfirmedError](err)
	require.True(t, stored, "%v", err)
	proposed := (<-s.inbox()).(*cluster.AddCredential).New
	require.Equal(t, cluster.SecretHash(token.Secret), proposed.Hash)
	read := func() int { return s.send("GET", "/api/v1/nodes", "", "Authorization", "Bearer "+token.Secret).status }
	assert.Equal(t, http.StatusUnauthorized, read())

	// Nothing here waits for intake to have read the commits.
	proposed.ID = token.ID
	s.commit("bob", &cluster.ResourceApplied{Resource: model.Object{Resource: &model.User{Name: "bob", Role: model.Submitter}}}, &cluster.CredentialAdded{Credential: proposed})
	assert.Equal(t, http.StatusOK, read())
	s.commit("bob", &cluster.CredentialRevoked{Credential: proposed})
	assert.Equal(t, http.StatusUnauthorized, read())
}
