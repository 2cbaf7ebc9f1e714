package dev

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/bus"
)

func TestTheDataDirectoryOfFormat1StillOpens(t *testing.T) {
	path := t.TempDir()
	require.NoError(t, os.CopyFS(path, os.DirFS("testdata/v1")))
	dir, err := openDataDir(path)
	require.NoError(t, err)
	defer dir.close()
	remembered, err := dir.recall()
	require.NoError(t, err)
	assert.Equal(t, "token", remembered.Token)
	assert.Equal(t, bus.Passwords{Service: "service", Public: "public", Agent: "agent", Users: map[string]string{User: "user"}}, remembered.Passwords)
	assert.Equal(t, "127.0.0.1:45805", remembered.NATSListen)
	assert.Equal(t, []string{"n-0"}, remembered.Nodes)
}
