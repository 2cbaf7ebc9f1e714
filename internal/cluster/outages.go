package cluster

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/model"
)

const (
	// A node flaps if it comes back again within flapWindow of its last return.
	flapWindow = model.Duration(time.Hour)
	mostFlaps  = 5
)

// outages is how a node has lately come back from being lost.
type outages struct {
	returned Time
	flaps    int
}

func (o *outages) end(now Time) {
	if o.flaps = min(o.flaps+1, mostFlaps); o.returned == 0 || o.returned.Add(flapWindow) < now {
		o.flaps = 0
	}
	o.returned = now
}

// SettledAt is when the node has been back for a settle time, which doubles with each flap. It is 0 for one that was never lost.
func (n *Node) SettledAt(settle model.Duration) Time {
	if n.outages.returned == 0 {
		return 0
	}
	return n.outages.returned.Add(min(settle, model.MaxWindow) << n.outages.flaps)
}
