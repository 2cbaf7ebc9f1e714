package cluster

import (
	"net"
	"slices"
	"strconv"

	"github.com/berth-scheduler/berth/pkg/model"
)

// Copy is what makes a job one replica of a service. Its attempts are its restarts, and none of them is ever displaced.
type Copy struct {
	Service  *Service
	Revision *Revision
	// Zone is where it has to be, or "" for whichever has room.
	Zone string
	// ReadySince is 0 unless its agent says that it is ready, and it is neither draining nor stopping.
	ReadySince Time
	// UnreadySince is when it was first placed, or last stopped being ready. Unready is its agent's last word on why.
	UnreadySince Time
	Unready      string
	// Served is set once it has been ready.
	Served bool
	// Steady is set if it was ready for long before it last stopped being so.
	Steady bool
	// Failures counts its exits since it was last steady.
	Failures int
	// StartAfter is the end of its backoff. Until that has been seen to pass, its node is not told of it.
	StartAfter Time
	// Drain is set once it is to get no new requests.
	Drain *Drain
}

// Drain is a copy's time to finish the requests under way.
type Drain struct {
	// Round is the one in which it began. A gateway that has followed the log so far sends the copy nothing more.
	Round uint64
	Until Time
	Why   string
}

// Relay is where a copy's node takes the gateways' connections to it, with TLS.
type Relay struct {
	Port int `json:"port"`
	// Key is the public key that it shows.
	Key string `json:"key"`
}

// Ready reports whether the copy gets requests.
func (c *Copy) Ready() bool { return c.ReadySince != 0 }

// ServiceName is "" for a job that is not a copy.
func (j *Job) ServiceName() string {
	if j.Copy == nil {
		return ""
	}
	return j.Copy.Service.Spec.Name
}

// Leaving reports whether a copy is draining, or stopping for good.
func (j *Job) Leaving() bool {
	a := j.Live()
	return j.Copy.Drain != nil || a != nil && a.Stop != nil && !a.Restarts()
}

// Restarts reports whether an attempt of a copy that has been told to stop is followed by another.
func (a *Attempt) Restarts() bool { return a.Stop.Outcome == model.OutcomeFailed }

// LastExit says why a copy was last restarted, or is "".
func (j *Job) LastExit() string {
	for _, a := range slices.Backward(j.Attempts) {
		if a.Stop != nil {
			return a.Stop.Reason.Message
		}
	}
	return ""
}

// CopyNode is where a copy runs, or nil if it has no devices.
func (j *Job) CopyNode() *Node {
	if a := j.Live(); a != nil {
		return a.Tasks[0].Host
	}
	return nil
}

// CopyHost is where a copy runs or has a claim, or nil.
func (s *State) CopyHost(j *Job) *Node {
	if j.Claim != nil {
		return s.Nodes[j.Claim.Slots[0].Node]
	}
	return j.CopyNode()
}

// CopyAddress is where a copy listens, or "" until it has started.
func (j *Job) CopyAddress() string {
	a := j.Live()
	if a == nil || a.Port == 0 {
		return ""
	}
	return net.JoinHostPort(a.Tasks[0].Host.Address, strconv.Itoa(a.Port))
}

// DraftCopy returns the job that would be the next copy of a service, without adding it.
func (s *State) DraftCopy(v *Service, zone string, now Time) *Job {
	r := v.Current()
	j := s.Draft(r.User, r.Job, r.Policy, now)
	j.Copy = &Copy{Service: v, Revision: r, Zone: zone}
	j.Shape = j.Shape.ofCopy(j.Copy)
	if known := s.shapes[j.Shape.key]; known != nil {
		j.Shape = known
	}
	return j
}

// ofCopy ties a shape to a copy's zone. The service's name keeps the copies of two services in cohorts of their own.
func (shape *Shape) ofCopy(c *Copy) *Shape {
	tied := *shape
	tied.Options, tied.key, tied.jobs = slices.Clone(shape.Options), shape.key+c.Service.Spec.Name+"@"+c.Zone, 0
	for i := range tied.Options {
		tied.Options[i].Zone = c.Zone
	}
	return &tied
}

// copyPlaced, copyStopping and copyFinished follow the events that every job has. They do nothing for a job that is not a copy.
func (s *State) copyPlaced(j *Job) {
	if c := j.Copy; c != nil {
		if c.Unready = ""; c.UnreadySince == 0 {
			c.UnreadySince = s.Now
		}
		j.Live().countCopy(1)
		s.touch(c.Service)
	}
}

func (a *Attempt) countCopy(sign model.Milli) {
	if j := a.Job; j.Copy != nil && j.Account != nil {
		j.Account.CopyRate += sign * a.Rate
	}
}

func (s *State) copyStopping(j *Job) {
	if c := j.Copy; c != nil {
		s.DrainingCopies, s.DelayedCopies, c.StartAfter = without(s.DrainingCopies, j), without(s.DelayedCopies, j), 0
		c.withdraw(s.Now)
		s.touch(c.Service)
	}
}

func (s *State) copyFinished(j *Job) {
	if c := j.Copy; c != nil {
		c.Service.Copies = without(c.Service.Copies, j)
		s.copyStopping(j)
	}
}

// withdraw takes the copy out of the gateways' routes.
func (c *Copy) withdraw(now Time) {
	const steadyMilliseconds = 5 * 60 * 1000
	if c.Ready() {
		c.Steady = c.Steady || now-c.ReadySince >= steadyMilliseconds
		c.ReadySince, c.UnreadySince = 0, now
	}
}

func (s *State) touchServicesOn(n *Node) {
	for _, task := range n.Tasks {
		if c := task.Attempt.Job.Copy; c != nil {
			s.touch(c.Service)
		}
	}
}
