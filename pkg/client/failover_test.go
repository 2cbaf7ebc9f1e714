package client_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
)

func TestAWriteMovesToAnotherIntakeWithItsKeyAndTheClientStaysThere(t *testing.T) {
	type visit struct{ intake, key string }
	visits := make(chan visit, 10)
	intake := func(name string, status int, body any) *httptest.Server {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			visits <- visit{name, r.Header.Get("Idempotency-Key")}
			answer(w, status, body)
		}))
		t.Cleanup(server.Close)
		return server
	}
	gone := intake("gone", http.StatusOK, nil)
	stopping := intake("stopping", http.StatusServiceUnavailable, client.Error{Code: "unavailable", Detail: "shutting down"})
	working := intake("working", http.StatusOK, model.Job{ID: "7"})
	gone.Close()
	berth := client.New(client.Context{URL: gone.URL, OtherURLs: []string{stopping.URL, working.URL}})

	_, err := berth.Cancel(t.Context(), "7")
	require.NoError(t, err)
	first, second := <-visits, <-visits
	assert.NotEmpty(t, first.key)
	assert.Equal(t, []visit{{"stopping", first.key}, {"working", first.key}}, []visit{first, second})

	_, err = berth.Job(t.Context(), "7")
	require.NoError(t, err)
	assert.Equal(t, visit{"working", ""}, <-visits)

	working.Close()
	_, err = berth.Cancel(t.Context(), "7")
	assert.ErrorContains(t, err, "shutting down", "the answer of an intake says more than the absence of others")
}
