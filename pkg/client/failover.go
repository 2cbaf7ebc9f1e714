package client

import (
	"context"
	"net/http"
	"strings"
)

// send tries each intake once, from the one that last answered. A write keeps its key, so it takes effect once.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	var failure error
	for tried, first := int64(0), c.current.Load(); tried < int64(len(c.urls)); tried++ {
		at := (first + tried) % int64(len(c.urls))
		response, err := c.openAt(ctx, strings.TrimRight(c.urls[at], "/"), r)
		if !passing(err) && (err == nil || ctx.Err() == nil) {
			c.current.Store(at)
			return response, err
		}
		c.current.CompareAndSwap(at, (at+1)%int64(len(c.urls)))
		if ctx.Err() != nil {
			return nil, err
		}
		// Once any intake may have had the request, the error must not say that it was never sent.
		if failure == nil || neverSent(failure) && !neverSent(err) {
			failure = err
		}
	}
	return nil, failure
}
