package client

import (
	"context"
	"net/http"

	"github.com/berth-scheduler/berth/pkg/model"
)

// Nodes lists the nodes by name.
func (c *Client) Nodes(ctx context.Context) ([]model.Node, error) {
	return call[[]model.Node](ctx, c, get("/nodes", nil))
}

// Node gets one node.
func (c *Client) Node(ctx context.Context, name string) (model.Node, error) {
	return call[model.Node](ctx, c, get(pathOf("nodes", name), nil))
}

// DrainNode closes a node to new work, and empties it as contracts end. What
// still runs after the deadline, if there is one, is stopped.
func (c *Client) DrainNode(ctx context.Context, name string, deadline *model.Duration) (model.Node, error) {
	body := struct {
		Deadline *model.Duration `json:"deadline,omitempty"`
	}{deadline}
	return call[model.Node](ctx, c, post(pathOf("nodes", name, "drain"), body))
}

// InterruptNode passes on a spot notice: the node is closed, and its attempts are stopped at once and queued again.
func (c *Client) InterruptNode(ctx context.Context, name string) (model.Node, error) {
	return call[model.Node](ctx, c, post(pathOf("nodes", name, "interrupt"), nil))
}

// ResumeNode ends a drain, and has the node's agent check its faulty cards again. Given any cards, it does only the latter, for those.
func (c *Client) ResumeNode(ctx context.Context, name string, gpus ...int) (model.Node, error) {
	body := struct {
		GPUs []int `json:"gpus,omitempty"`
	}{gpus}
	return call[model.Node](ctx, c, post(pathOf("nodes", name, "resume"), body))
}

// RemoveNode forgets a node that has no tasks. If its agent is still running, it joins again.
func (c *Client) RemoveNode(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodDelete, path: pathOf("nodes", name)})
	return err
}

// Budgets lists how every budget stands, each before its children.
func (c *Client) Budgets(ctx context.Context) ([]model.BudgetStatus, error) {
	return call[[]model.BudgetStatus](ctx, c, get("/budgets", nil))
}

// Apply creates or replaces all of the resources, or none. Problems have paths below resources[i].
func (c *Client) Apply(ctx context.Context, resources []model.Object) ([]model.Change, error) {
	return call[[]model.Change](ctx, c, post("/resources", resources))
}

// Resources lists the resources of a kind, by name.
func (c *Client) Resources(ctx context.Context, kind string) ([]model.Object, error) {
	return call[[]model.Object](ctx, c, get(pathOf("resources", kind), nil))
}

// Resource gets one resource.
func (c *Client) Resource(ctx context.Context, kind, name string) (model.Object, error) {
	return call[model.Object](ctx, c, get(pathOf("resources", kind, name), nil))
}

// DeleteResource removes one resource.
func (c *Client) DeleteResource(ctx context.Context, kind, name string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodDelete, path: pathOf("resources", kind, name)})
	return err
}

// AdjustConsumable adds to a consumable's total, or with a negative amount takes from it.
func (c *Client) AdjustConsumable(ctx context.Context, name string, by int64) (model.Consumable, error) {
	return call[model.Consumable](ctx, c, post(pathOf("consumables", name, "adjust"), map[string]int64{"by": by}))
}
