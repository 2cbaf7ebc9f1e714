package intake_test

import (
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/events"
)

func TestWritesUnderWayAtAShutdownGetTheMatchersAnswer(t *testing.T) {
	s := newSite(t)
	s.restart(time.Minute)
	inbox, answers, replies := s.inbox(), make(chan answer), make(chan events.SubmitReply)
	go func() { answers <- s.send("POST", "/api/v1/jobs", goodJob) }()
	byHTTP := (<-inbox).(*cluster.SubmitJobs)
	go func() { replies <- s.request(s.outsider("alice"), nil, structured("1", goodJob)) }()
	byNATS := (<-inbox).(*cluster.SubmitJobs)

	go s.stop()
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		return err != nil || conn.Close() != nil
	}, time.Minute, time.Millisecond)
	var round []cluster.Event
	for i, sent := range []*cluster.SubmitJobs{byHTTP, byNATS} {
		id := cluster.JobNumber(uint64(i + 1))
		round = append(round, &cluster.JobSubmitted{Job: id, Spec: job("")}, &cluster.RequestAnswered{Request: sent.ID, Receipt: cluster.Receipt{Job: id, Count: 1}})
	}
	s.commit("alice", round...)
	assert.Equal(t, http.StatusCreated, (<-answers).status)
	assert.Equal(t, &events.SubmittedJob{ID: "2"}, (<-replies).Job)
}
