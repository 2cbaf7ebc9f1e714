package scaler

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/model"
)

func startWith(args ...string) command {
	return command{verb: start, args: args, env: os.Environ(), timeout: model.Duration(time.Hour)}
}

func TestAFailureNamesItsCause(t *testing.T) {
	for want, args := range map[string][]string{
		"no capacity":           {"sh", "-c", "exit 75"},
		"no capacity: sold out": {"sh", "-c", "echo sold; echo out >&2; exit 75"},
		"the start command exited with status 1: $HOME; *":                               {"sh", "-c", `echo "$0"; exit 1`, "$HOME; *"},
		"the start command was ended by a signal: killed":                                {"sh", "-c", "kill -9 $$"},
		"the start command could not be run: fork/exec /none: no such file or directory": {"/none"},
	} {
		assert.EqualError(t, startWith(args...).run(t.Context()), want)
	}
}

func TestOnlyAShortAndValidTailOfTheOutputIsKept(t *testing.T) {
	err := startWith("sh", "-c", `yes é | head -c 1000001; printf '\377the end'; exit 1`).run(t.Context())
	require.Error(t, err)
	assert.Less(t, len(err.Error()), 2*tailBytes)
	assert.True(t, utf8.ValidString(err.Error()))
	assert.True(t, strings.HasSuffix(err.Error(), "?the end"), err)
}

func TestADaemonOutlivesTheCommandThatStartedIt(t *testing.T) {
	dir := t.TempDir()
	const daemon = `(while [ -d "$0" ] && [ ! -e "$0/go" ]; do sleep 0.01; done; echo still here; touch "$0/done") &`
	require.NoError(t, startWith("sh", "-c", daemon, dir).run(t.Context()))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
	assert.EventuallyWithT(t, func(t *assert.CollectT) { assert.FileExists(t, filepath.Join(dir, "done")) }, time.Minute, 10*time.Millisecond)
}
