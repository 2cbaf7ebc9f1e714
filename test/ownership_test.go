package test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/events"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

// privateValue is put into environments, and looked for where it must not be.
const privateValue = "only-for-anns-eyes"

func TestAJobIsClosedToOtherUsers(t *testing.T) {
	t.Parallel()
	c, work := startTeam(t, intakeFleet), harness.NewWorkdir(t)
	ann, bob, vera := c.As("ann"), c.As("bob"), c.As("vera")
	script := `echo "$KEY"; await finish`
	job := ann.Submit(work.Args(script, "--name", "train", "--key", "nightly", "--env", "KEY="+privateValue)...)
	array := ann.Submit(work.Args(script, "--name", "sweep", "--array", "3", "--array-concurrency", "1", "--env", "KEY="+privateValue)...)
	for _, id := range []string{job, array + ":0"} {
		harness.Eventually(t, "the owner has the output", func() bool { return ann.Must("logs", id) == privateValue })
	}

	// The last child is not in line yet, and is made up from its array.
	ids := []string{job, array, array + ":0", array + ":2"}
	requireClosed := func() {
		for _, id := range ids {
			_, err := bob.Client.Cancel(t.Context(), id)
			require.ErrorContains(t, err, "belongs to ann")
			for _, other := range []*harness.Cluster{bob, vera} {
				assert.Equal(t, map[string]string{"KEY": model.Hidden}, other.Job(id).Spec.Env)
				assert.Equal(t, http.StatusForbidden, sendAs(t, other.Context.Token, "GET", c.Context.URL+"/api/v1/jobs/"+id+"/logs?follow=true", "").status)
			}
			assert.Equal(t, []string{privateValue, privateValue}, []string{ann.Job(id).Spec.Env["KEY"], c.Job(id).Spec.Env["KEY"]})
		}
		for _, path := range []string{"/jobs?all=true", "/jobs?array=" + array, "/jobs/" + job + "?wait=1ms", "/jobs/" + job + "/why", "/jobs/" + array + ":2/why", "/events?job=" + job, "/nodes"} {
			answer := sendAs(t, bob.Context.Token, "GET", c.Context.URL+"/api/v1"+path, "")
			assert.Equal(t, http.StatusOK, answer.status, path)
			assert.NotContains(t, answer.body, privateValue, path)
		}
		bob.Refused("belongs to ann", "logs", job)
		bob.Refused(`there is no job "sweep"`, "submit", "--depends-on", "sweep", "--", "true")
		assert.Equal(t, privateValue, c.Must("logs", job))
	}
	requireClosed()
	bob.Refused("bob has submitted no job", "cancel", "last")
	bob.Refused("belongs to ann", "cancel", job)

	// Another's key and name mean nothing to bob, and his mean nothing to her.
	bobs := bob.Submit("--name", "train", "--key", "nightly", "--depends-on", job, "--", "true")
	assert.NotEqual(t, job, bobs)
	follower := ann.Submit("--depends-on", "train", "--", "true")
	assert.Equal(t, job, ann.Job(follower).Spec.DependsOn[0].Job)
	bob.Must("cancel", bobs)
	assert.Equal(t, model.Running, c.Job(job).State)

	ann.Must("cancel", array+":1")
	c.Must("cancel", follower)
	work.Touch("finish")
	c.Await(job, model.Succeeded)
	_, err := c.Client.Wait(t.Context(), array)
	require.NoError(t, err)
	eventTypes(t, c.Client, "")
	requireClosed()
}

func TestAServiceAndADefinitionAreClosedToOtherUsers(t *testing.T) {
	t.Parallel()
	s := startServing(t, zoneFleet("a"))
	s.MustApply(teamUsers)
	ann, bob := s.As("ann"), s.As("bob")
	const definition = "{kind: JobDefinition, name: train, command: [printenv, KEY], env: {KEY: " + privateValue + "}}"
	ann.MustApply(s.spec(privateValue, "copies: 1") + "\n---\n" + definition)
	copyID := s.awaitZones(1, map[string]int{"a": 1}).Copies[0].ID

	const anns = "belongs to ann"
	bob.ApplyRefused(anns, s.spec("his", "copies: 1"))
	bob.ApplyRefused(anns, s.spec("his", "owner: bob"))
	bob.ApplyRefused(anns, "{kind: JobDefinition, name: train, command: [his]}")
	bob.ApplyRefused("another owner", "{kind: Service, name: other, owner: ann, command: [his]}")
	bob.ApplyRefused("share a job definition", "{kind: JobDefinition, name: his, shared: true, command: [his]}")
	s.ApplyRefused("that cannot change", s.spec(privateValue, "owner: bob"))
	for _, command := range []string{
		"scale chat 0", "rollback chat", "delete service chat", "cancel " + copyID, "logs " + copyID,
		"delete jobdefinition train", "submit --definition train", "submit --definition train:1 --dry-run",
	} {
		bob.Refused(anns, strings.Fields(command)...)
	}
	for _, path := range []string{"/resources/service", "/resources/service/chat", "/resources/jobdefinition", "/resources/jobdefinition/train:1", "/jobs?service=chat", "/jobs/" + copyID} {
		url := s.Context.URL + "/api/v1" + path
		assert.Contains(t, sendAs(t, ann.Context.Token, "GET", url, "").body, privateValue, path)
		his := sendAs(t, bob.Context.Token, "GET", url, "").body
		assert.Contains(t, his, model.Hidden, path)
		assert.NotContains(t, his, privateValue, path)
	}
	assert.Contains(t, ann.Must("logs", copyID), privateValue)
	assert.Equal(t, privateValue, ann.Must("run", "--definition", "train"))

	// An admin's change leaves the service hers.
	s.Must("scale", "chat", "2")
	for _, c := range s.awaitZones(1, map[string]int{"a": 2}).Copies {
		assert.Equal(t, "ann", s.Job(c.ID).User)
	}
	s.MustApply("{kind: JobDefinition, name: common, shared: true, command: [echo, hello]}")
	assert.Equal(t, "hello", bob.Must("run", "--definition", "common"))

	// Whoever takes up a name that is free again gets none of its past.
	ann.Must("delete", "service", "chat")
	ann.Must("delete", "jobdefinition", "train")
	bob.MustApply(s.spec("his", "copies: 0") + "\n---\n{kind: JobDefinition, name: train, command: [his]}")
	bob.Refused("train:1", "submit", "--definition", "train:1")
	bob.Refused(anns, "logs", copyID)
	for _, path := range []string{"/resources/service", "/resources/jobdefinition", "/jobs?service=chat&all=true"} {
		assert.NotContains(t, sendAs(t, bob.Context.Token, "GET", s.Context.URL+"/api/v1"+path, "").body, privateValue, path)
	}
}

func TestAUserSpendsOnlyFromTheirOwnBudgets(t *testing.T) {
	t.Parallel()
	c := startTeam(t, zoneFleet("a"))
	c.MustApply(`
kind: Policy
name: main
budgets:
  - {name: language, share: 2, users: [ann], budgets: [{name: olmo, share: 1}]}
  - {name: vision, share: 1, budgets: [{name: clip, share: 1}]}
  - {name: open, share: 1}
---
{kind: Queue, name: default, policy: main}
---
{kind: User, name: bob, role: submitter, budgets: [vision]}
---
{kind: JobDefinition, name: common, shared: true, command: ["true"], budget: language/olmo}
`)
	c.ApplyRefused(`no policy has a budget "visoin"`, "{kind: User, name: bob, role: submitter, budgets: [visoin]}")
	ann, bob := c.As("ann"), c.As("bob")
	service := func(name, budget string) string {
		return "{kind: Service, name: " + name + ", copies: 0, command: [sleep, 1h], resources: {gpus: 1}, budget: " + budget + "}"
	}

	// The policy keeps him from the one, and his own list from the other.
	for _, budget := range []string{"language/olmo", "open"} {
		reason := `bob may not spend from "` + budget + `"`
		bob.Refused(reason, "submit", "--budget", budget, "--", "true")
		bob.Refused(reason, "submit", "--budget", budget, "--array", "2", "--", "true")
		bob.Refused(reason, "submit", "--budget", budget, "--dry-run", "--", "true")
		bob.ApplyRefused(reason, service("his", budget))
		bob.MustApply(`{kind: JobDefinition, name: his, command: ["true"], budget: ` + budget + "}")
		bob.Refused(reason, "submit", "--definition", "his")
		_, err := bob.Client.SubmitBatch(t.Context(), []*model.JobSpec{intakeScript("true"), {Command: []string{"true"}, Budget: budget}}, "")
		require.ErrorContains(t, err, reason)
	}
	bob.Refused("bob may not spend", "submit", "--definition", "common")
	jobs, err := c.Client.Jobs(t.Context(), client.JobFilter{All: true})
	require.NoError(t, err)
	require.Empty(t, jobs)

	assert.Equal(t, "vision/clip", c.Job(bob.Submit("--", "true")).Spec.Budget)
	assert.Equal(t, "language/olmo", c.Job(ann.Submit("--definition", "common")).Spec.Budget)
	ann.Submit("--budget", "open", "--", "true")
	bob.MustApply(service("his", "vision/clip"))
	bob.Must("scale", "his", "1")

	c.MustApply("{kind: User, name: bob, role: submitter, budgets: [language/olmo]}")
	bob.Submit("--definition", "common")
	bob.Must("scale", "his", "0")
	bob.Refused(`bob may not spend from "vision/clip"`, "scale", "his", "1")

	c.As("otto").MustApply("{kind: User, name: dev, role: submitter}")
	conn := c.Outsider()
	assert.ErrorContains(t, submitEvent(t, conn, nil, "a", `{"command": ["true"], "budget": "language/olmo"}`).Problems, "dev may not spend")
	assert.NotNil(t, submitEvent(t, conn, nil, "b", `{"command": ["true"], "budget": "open"}`).Job)
}

func TestThePublicStreamsCarryNoEnvironmentValue(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, intakeFleet)
	const env = "env: {KEY: " + privateValue + "}"
	c.MustApply("{kind: JobDefinition, name: train, command: [printenv, KEY], " + env + "}\n---\n{kind: Service, name: chat, command: [sleep, 1h], " + env + "}")
	assert.Equal(t, privateValue, c.Must("run", "--definition", "train"))
	c.Await(c.Submit("--definition", "train", "--array", "2"), model.Succeeded)
	c.Await(c.Submit("--env", "PATH=/"+privateValue, "--", "absent"), model.Failed)
	c.AwaitEvents(events.AuditStream, events.CopyPlaced, 1)

	// A refusal quotes what was wrong, and one with no reply subject goes to the audit.
	conn := c.Outsider()
	mistakes := []string{
		`{"command": ["true"], "env": "KEY=` + privateValue + `"}`,
		`{"command": ["true"], "env": ["KEY=` + privateValue + `"]}`,
		`{"command": ["true"], "env": {"KEY=` + privateValue + `": ""}}`,
		`{"command": ["true"], "env": {"KEY": {"value": "` + privateValue + `"}}}`,
		`{"command": ["true"], "KEY=` + privateValue + `": ""}`,
		`{"command": ["true"], "env": {"KEY": ` + privateValue + `}}`,
		`"KEY=` + privateValue + `"`,
	}
	for _, job := range mistakes {
		require.NoError(t, conn.Publish(events.SubmitSubject, jobEvent("bad", job)))
	}
	c.AwaitEvents(events.AuditStream, events.RequestRefused, len(mistakes))

	assert.Equal(t, []string{"KEY"}, harness.Data[events.Submission](t, c.AwaitEvents(events.AuditStream, events.JobSubmitted, 3)[0]).EnvNames)
	for _, stream := range []string{events.AuditStream, events.SelectionStream} {
		all := c.Stream(stream)
		require.NotEmpty(t, all)
		for _, e := range all {
			assert.NotContains(t, e.String(), privateValue)
		}
	}
}
