package client

import (
	"context"
	"fmt"

	"github.com/berth-scheduler/berth/pkg/model"
)

// Service returns a service with its status.
func (c *Client) Service(ctx context.Context, name string) (*model.Service, error) {
	return asService(c.Resource(ctx, model.KindService, name))
}

// Scale sets a service's number of copies. It does not wait for them.
func (c *Client) Scale(ctx context.Context, name string, copies int) (*model.Service, error) {
	return asService(call[model.Object](ctx, c, post(pathOf("services", name, "scale"), map[string]int{"copies": copies})))
}

// RollBack makes an earlier revision of a service the current one: that of the number, or for 0 the last that served.
func (c *Client) RollBack(ctx context.Context, name string, revision int) (*model.Service, error) {
	return asService(call[model.Object](ctx, c, post(pathOf("services", name, "rollback"), map[string]int{"to": revision})))
}

func asService(object model.Object, err error) (*model.Service, error) {
	service, ok := object.Resource.(*model.Service)
	if err == nil && !ok {
		err = fmt.Errorf("the server answered with a %T, not a service", object.Resource)
	}
	return service, err
}
