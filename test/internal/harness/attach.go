package harness

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/client"
)

// Attach gives a cluster that something else runs, by the content of a context file.
// Of Cluster, only commands and the client apply.
func Attach(t testing.TB, context string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, ContextFile: WriteFile(t, "context.json", context)}
	var err error
	c.Context, err = client.ReadContext(c.ContextFile)
	require.NoError(t, err)
	c.Client = client.New(c.Context)
	return c
}
