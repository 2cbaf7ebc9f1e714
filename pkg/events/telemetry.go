package events

import "strings"

// TelemetryStream holds the last day's readings of real GPUs, on berth.telemetry.<node>.
const TelemetryStream = "BERTH_TELEMETRY"

// TelemetrySubject carries a node's telemetry. The name is one token, with a tilde for each dot.
func TelemetrySubject(node string) string {
	return "berth.telemetry." + strings.ReplaceAll(node, ".", "~")
}

// The types of telemetry, each with the type of its data.
const (
	NodeMeasured = "io.berth.node.measured.v1" // Measurement
	XidRaised    = "io.berth.xid.raised.v1"    // Xid
)

// Measurement is a node's cards at one time, and what its tasks have of them. What is left out could not be read, and is not zero.
type Measurement struct {
	Node   string        `json:"node"`
	Driver string        `json:"driver,omitempty"`
	GPUs   []GPUReading  `json:"gpus"`
	Tasks  []TaskReading `json:"tasks"`
}

// GPUReading is one card's state.
type GPUReading struct {
	GPU  int    `json:"gpu"`
	UUID string `json:"uuid,omitempty"`
	// Fault says why the card is out of service, and NoData why it gave no reading.
	Fault  string `json:"fault,omitempty"`
	NoData string `json:"no_data,omitempty"`
	// UtilizationPercent is the part of the last second or so in which any kernel ran.
	UtilizationPercent *int     `json:"utilization_percent,omitempty"`
	MemoryUsedMiB      *int64   `json:"memory_used_mib,omitempty"`
	MemoryTotalMiB     int64    `json:"memory_total_mib,omitempty"`
	PowerWatts         *float64 `json:"power_w,omitempty"`
	PowerLimitWatts    *float64 `json:"power_limit_w,omitempty"`
	TemperatureCelsius *int     `json:"temperature_c,omitempty"`
	// The ECC errors are counted since the driver was loaded.
	ECCCorrected   *uint64 `json:"ecc_corrected,omitempty"`
	ECCUncorrected *uint64 `json:"ecc_uncorrected,omitempty"`
	// RepairPending means that the card has bad memory, which its next reset will take out of use.
	RepairPending bool `json:"repair_pending,omitempty"`
	// Throttling names what holds the clocks down.
	Throttling []string `json:"throttling,omitzero"`
}

// TaskReading is what one task has of one card.
type TaskReading struct {
	Job     string `json:"job"`
	Attempt int    `json:"attempt"`
	Rank    int    `json:"rank"`
	GPU     int    `json:"gpu"`
	Shared  bool   `json:"shared,omitempty"`
	// MemoryUsedMiB adds up its processes, and MemoryDeclaredMiB is what it was given.
	MemoryUsedMiB     *int64 `json:"memory_used_mib,omitempty"`
	MemoryDeclaredMiB int64  `json:"memory_declared_mib"`
}

// Xid is an error that the driver has raised for a card.
type Xid struct {
	Node string `json:"node"`
	GPU  int    `json:"gpu"`
	UUID string `json:"uuid"`
	Xid  int    `json:"xid"`
	// Class is ignore, application, suspect, link or fault.
	Class string `json:"class"`
}
