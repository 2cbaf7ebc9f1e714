package model

import "time"

// Why a service is not as it should be. It may also have the reason for which one of its copies waits.
const (
	// ReasonNotReady: a copy is starting, restarting, or failing its readiness probe.
	ReasonNotReady ReasonCode = "NotReady"
	// ReasonImbalance: the zones differ by more than max_imbalance, or would if a strict service's copies were placed.
	ReasonImbalance ReasonCode = "Imbalance"
	// ReasonUpdating: copies are being replaced.
	ReasonUpdating ReasonCode = "Updating"
	// ReasonNoSpareRoom: copies are to be replaced, and there is no room to start the new ones first.
	ReasonNoSpareRoom ReasonCode = "NoSpareRoom"
	// ReasonScaledToZero: the service asks for no copies.
	ReasonScaledToZero ReasonCode = "ScaledToZero"
	// ReasonLiveness is why a copy that failed its liveness probe was restarted.
	ReasonLiveness ReasonCode = "Liveness"
	// ReasonRetired is why a copy that was no longer needed was stopped.
	ReasonRetired ReasonCode = "Retired"
)

// ServiceStatus is how a service stands.
type ServiceStatus struct {
	// Revision is the one that new copies get.
	Revision int `json:"revision"`
	// Ready counts the copies that get requests, and Updated those of them that are of Revision.
	Ready   int `json:"ready"`
	Updated int `json:"updated"`
	// Waiting counts the copies that have no node yet.
	Waiting int `json:"waiting"`
	// Zones counts the ready copies. EmptyZones have nodes that suit the service, and no ready copy.
	Zones      map[string]int `json:"zones"`
	EmptyZones []string       `json:"empty_zones,omitempty"`
	// Imbalance is the difference between the zones with most and fewest ready copies, the empty ones included.
	Imbalance int `json:"imbalance"`
	// SurvivesZoneLoss means that a ready copy would be left after the loss of any one zone. ReadyAfterZoneLoss is how many, at worst.
	SurvivesZoneLoss   bool `json:"survives_zone_loss"`
	ReadyAfterZoneLoss int  `json:"ready_after_zone_loss"`
	// Reason is nil if every copy is ready, up to date and where it should be.
	Reason *Reason `json:"reason"`
	// Copies has those that are on a node, and leaves out those that were lost or stopped.
	Copies []Copy `json:"copies"`
	// Revisions are those that are kept, to roll back to.
	Revisions []int `json:"revisions"`
	// Rollback is set if Revision came back by one.
	Rollback *Rollback `json:"rollback,omitempty"`
}

// CopyState is where a copy stands.
type CopyState string

// The states of a copy.
const (
	CopyStarting   CopyState = "starting"
	CopyReady      CopyState = "ready"
	CopyUnready    CopyState = "unready"
	CopyRestarting CopyState = "restarting"
	CopyDraining   CopyState = "draining"
)

// Copy is one replica of a service.
type Copy struct {
	// ID is that of the job that runs it, by which its output and its attempts are read.
	ID       string    `json:"id"`
	Node     string    `json:"node"`
	Zone     string    `json:"zone"`
	Revision int       `json:"revision"`
	Ready    bool      `json:"ready"`
	State    CopyState `json:"state"`
	// Message says why it is not ready.
	Message string `json:"message,omitempty"`
	// Address is the host and port that it listens on, once it has started.
	Address  string `json:"address,omitempty"`
	GPUs     []int  `json:"gpus"`
	Restarts int    `json:"restarts"`
}

// Rollback is a return to an earlier revision.
type Rollback struct {
	From    int       `json:"from"`
	To      int       `json:"to"`
	At      time.Time `json:"at"`
	Message string    `json:"message"`
}
