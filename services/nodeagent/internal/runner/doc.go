// Package runner runs tasks as processes that outlive the agent. It needs Linux.
//
// One supervisor process per data directory is the parent of every task, and
// the only writer of the journal. The agent reaches it through a Client.
package runner
