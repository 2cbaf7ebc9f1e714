// Package runner runs tasks as processes or containers that outlive the agent. It needs Linux.
//
// One supervisor process per data directory is the parent of every process, the keeper
// of every container, and the only writer of the journal. The agent reaches it through a Client.
package runner
