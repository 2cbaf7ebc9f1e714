package nodeagent

import "context"

// Check is one thing that Doctor has looked at.
type Check struct {
	Name string `json:"name"`
	// Status is "ok", "skipped", "warning" for what limits a node, or "failed" for what is broken.
	Status string `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

const (
	statusOK      = "ok"
	statusSkipped = "skipped"
	statusWarning = "warning"
	statusFailed  = "failed"
)

// Failed reports whether the check has found something broken.
func (c Check) Failed() bool { return c.Status == statusFailed }

// Doctor checks what an agent with this config would find on this machine. It needs no broker, and may run beside an agent.
// The program must have called Supervise.
func Doctor(ctx context.Context, config Config) []Check { return doctor(ctx, config) }
