package matcher

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// An intake that is behind the log stores requests like these.
func TestAStoredRequestIsJudgedByTheRightsThatItsUserHasNow(t *testing.T) {
	state := cluster.New()
	core := NewCore(state)
	_, _, err := core.Round(1, Input{})
	require.NoError(t, err)
	answer := func(proposal cluster.UserProposal) cluster.RefusalCode {
		if receipt := core.carryOut(proposal); receipt.Refusal != nil {
			return receipt.Refusal.Code
		}
		return ""
	}
	admin := cluster.Request{User: "root", Bootstrap: model.Admin}
	setRole := func(user string, role model.Role) {
		require.Empty(t, answer(&cluster.ApplyResources{Request: admin, Resources: []model.Object{{Resource: &model.User{Name: user, Role: role}}}}))
	}
	logIn := func(user string) cluster.Request {
		setRole(user, model.Submitter)
		token := cluster.NewCredential(model.APIToken, cluster.NewSecret(model.APIToken))
		token.User = user
		require.Empty(t, answer(&cluster.AddCredential{Request: admin, New: token}))
		return cluster.Request{User: user, Credential: token.ID}
	}
	submit := func(request cluster.Request) cluster.RefusalCode {
		return answer(&cluster.SubmitJobs{Request: request, Jobs: []*model.JobSpec{{Command: []string{"true"}}}})
	}
	ann, bob, job := logIn("ann"), logIn("bob"), state.NextJob()
	require.Empty(t, submit(ann))

	assert.Equal(t, cluster.Forbidden, answer(&cluster.CancelJob{Request: bob, Job: job}))
	assert.Equal(t, cluster.Forbidden, answer(&cluster.DrainNode{Request: bob, Node: "n"}))
	assert.Equal(t, cluster.Unauthorized, submit(cluster.Request{User: "ann", Credential: bob.Credential}))
	setRole("bob", model.Viewer)
	assert.Equal(t, cluster.Forbidden, submit(bob))
	require.Empty(t, answer(&cluster.RevokeCredential{Request: admin, Token: ann.Credential}))
	assert.Equal(t, cluster.Unauthorized, submit(ann))
	assert.Equal(t, cluster.Unauthorized, answer(&cluster.CancelJob{Request: ann, Job: job}))

	assert.Equal(t, job.Plus(1), state.NextJob())
	assert.Equal(t, model.Queued, state.Job(job).State)
}
