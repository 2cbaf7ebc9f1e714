package cluster

// ScaleService sets a service's number of copies.
type ScaleService struct {
	Request
	Service string `json:"service"`
	Copies  int    `json:"copies"`
}

// RollBackService makes an earlier revision the current one.
type RollBackService struct {
	Request
	Service string `json:"service"`
	// To is 0 for the last one that served.
	To int `json:"to,omitempty"`
}

// ReportReadiness says whether a copy passes its readiness probe, and if not, why.
type ReportReadiness struct {
	Node   string `json:"node"`
	Task   TaskID `json:"task"`
	Ready  bool   `json:"ready,omitempty"`
	Detail string `json:"detail,omitempty"`
}

func (*ReportReadiness) proposal() {}

// PlacerProposal is a proposal that only the placer may make.
type PlacerProposal interface {
	Proposal
	fromPlacer()
}

type placers struct{}

func (placers) proposal()   {}
func (placers) fromPlacer() {}

// ChangeCopies is one step of a service's plan. It is ignored if the service has changed since Version, so a repeat or a rival's does nothing.
type ChangeCopies struct {
	placers
	Service string `json:"service"`
	Version uint64 `json:"version"`
	// Start has the zone of each new copy, or "" for whichever has room.
	Start []string     `json:"start,omitempty"`
	Stop  []Retirement `json:"stop,omitempty"`
	// RollBack, if set, says why the revision on trial has failed.
	RollBack string `json:"roll_back,omitempty"`
}

// Retirement is a copy that is no longer needed.
type Retirement struct {
	Job JobID  `json:"job"`
	Why string `json:"why"`
}

// ReportDrained says that no gateway has a request under way with these copies.
type ReportDrained struct {
	placers
	Jobs []JobID `json:"jobs"`
}
