package client_test

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
)

func TestLogsResumeAfterWhatWasDropped(t *testing.T) {
	// Each answer ends at a gap, and the task has written more by the next.
	answers := map[string]struct {
		first, size int
		body        string
	}{"0": {10, 40, "one "}, "14": {30, 90, "two two two "}, "42": {80, 90, "three"}}
	for follow, want := range map[bool]string{false: "one two two two ", true: "one two two two three"} {
		berth := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasSuffix(r.URL.Path, "/logs") {
				answer(w, http.StatusOK, model.Job{ID: "1", State: model.Succeeded, Attempts: []model.Attempt{{Tasks: make([]model.Task, 1)}}})
				return
			}
			next, expected := answers[r.FormValue("offset")]
			if !assert.True(t, expected, r.FormValue("offset")) {
				return
			}
			w.Header().Set("Berth-Offset", strconv.Itoa(next.first))
			w.Header().Set("Berth-Size", strconv.Itoa(next.size))
			if _, _ = io.WriteString(w, next.body); next.body != "three" {
				w.(http.Flusher).Flush()
				panic(http.ErrAbortHandler)
			}
		})
		var notices []string
		berth.Notify = func(notice string) { notices = append(notices, strings.Fields(notice)[4]) }
		var out strings.Builder
		require.NoError(t, berth.Logs(t.Context(), "1", client.LogOptions{Follow: follow}, &out))
		assert.Equal(t, want, out.String())
		assert.Equal(t, map[bool][]string{false: {"10", "16"}, true: {"10", "16", "38"}}[follow], notices)
	}
}
