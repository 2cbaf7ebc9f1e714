package gpu

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// suspectWindow is how long a suspect Xid is held against a card.
	suspectWindow = 24 * time.Hour
	// containedWindow is how long after a contained error the count of uncorrected ones may still rise for it.
	containedWindow = time.Minute
)

// Health is what is known of a card beyond its last reading.
type Health struct {
	Fault *Fault `json:"fault,omitempty"`
	// Uncorrected is the count of ECC errors that has been accounted for.
	Uncorrected *uint64   `json:"uncorrected,omitempty"`
	ContainedAt time.Time `json:"contained_at,omitzero"`
	SuspectAt   time.Time `json:"suspect_at,omitzero"`
	// Suspects are the jobs that were on the card for each of its recent suspect Xids.
	Suspects []string `json:"suspects,omitempty"`
}

// Fault keeps a card out of service. It is never changed, only replaced.
type Fault struct {
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
	// Passing is set for a fault that ends with its cause. Any other lasts until an operator resumes the card.
	Passing bool `json:"passing,omitempty"`
	// Unread is set if the cause is only that there is no driver to ask. Tasks that are running may be doing fine.
	Unread bool `json:"unread,omitempty"`
	// Draining is set if the tasks that are on the card may go on.
	Draining bool `json:"draining,omitempty"`
}

// recoveryDrain is the recovery action that lets work finish before the reset.
const recoveryDrain = 4

var recoveryActions = []string{
	1: "a reset of the GPU", 2: "a reboot of the node", 3: "an end to the GPU's peer-to-peer traffic", recoveryDrain: "the GPU to be drained and reset",
	5: "a recovery of the IMEX domain", 6: "a reset of the bus", 7: "a reboot of the system",
}

// Update takes in a survey. The faults that began at the resumed times, by slot, are dropped unless the survey shows a cause.
func (v *Inventory) Update(s *Survey, table XidTable, resumed map[int]time.Time) {
	v.place(s)
	for i := range v.Slots {
		slot := &v.Slots[i]
		before := slot.Fault
		isResumed := before != nil && resumed[i].Equal(before.Since)
		if isResumed {
			slot.Health = Health{}
		}
		found := slot.examine(s, table)
		switch {
		case isResumed && !before.Passing && !slot.Reading.Answered():
			// A card that could not be checked has not passed.
			found = &Fault{Message: cmp.Or(slot.Reading.Lost, before.Message), Draining: before.Draining && slot.Reading.Lost == ""}
		case isResumed || before == nil, before.Draining && found != nil && !found.Draining && !found.Passing:
		case !before.Passing, found != nil && found.Passing && found.Message == before.Message:
			continue
		}
		if slot.Fault = found; found != nil {
			found.Since = startOfFault(s.At, before)
		}
	}
}

// Condemn takes a card out of service for a cause that no reading shows.
func (s *Slot) Condemn(message string, now time.Time) {
	if s.Fault == nil || s.Fault.Passing || s.Fault.Draining {
		s.Fault = &Fault{Message: message, Since: startOfFault(now, s.Fault)}
	}
}

// startOfFault differs from that of the fault before, and comes through JSON unchanged.
func startOfFault(now time.Time, before *Fault) time.Time {
	since := now.UTC().Truncate(time.Millisecond)
	if before != nil && since.Equal(before.Since) {
		return since.Add(time.Millisecond)
	}
	return since
}

// examine returns the fault that the survey shows, if any, without its time.
func (s *Slot) examine(survey *Survey, table XidTable) *Fault {
	r := &s.Reading
	if message := cmp.Or(s.examineXids(survey, table), r.Lost, s.examineMemory(survey.At)); message != "" {
		return &Fault{Message: message}
	}
	switch pid, occupied := survey.Foreign[s.UUID]; {
	case r.Recovery != nil && *r.Recovery != 0:
		return &Fault{Message: describeRecovery(*r.Recovery), Draining: *r.Recovery == recoveryDrain}
	case survey.Down != "":
		return &Fault{Message: survey.Down, Passing: true, Unread: true}
	case s.UUID == "" || s.Name == "":
		return &Fault{Message: "the GPU has yet to answer", Passing: true}
	case r.Trouble != "" && s.Fault != nil && !s.Fault.Unread:
		return new(*s.Fault)
	case r.MIG:
		return &Fault{Message: "MIG is on, which Berth does not use; turn it off with nvidia-smi -mig 0", Passing: true}
	case r.ComputeMode != nil && *r.ComputeMode == ComputeProhibited:
		return &Fault{Message: "its compute mode is Prohibited; change that with nvidia-smi -c DEFAULT", Passing: true}
	case r.FabricPending:
		return &Fault{Message: "its NVSwitch fabric is not set up, so CUDA cannot use it; start nvidia-fabricmanager, in the driver's version", Passing: true}
	case occupied:
		return &Fault{Message: fmt.Sprintf("process %d is using it, and is no task of Berth's", pid), Passing: true, Draining: true}
	}
	return nil
}

func (s *Slot) examineXids(survey *Survey, table XidTable) (message string) {
	// One incident can raise an Xid several times over, so only an earlier survey's makes a repeat.
	warned, suspects := survey.At.Sub(s.SuspectAt) < suspectWindow, survey.Jobs[s.UUID]
	if warned {
		// A job that was there each time may be the cause, and would take out every card that it ran on.
		suspects = slices.DeleteFunc(slices.Clone(suspects), func(job string) bool { return !slices.Contains(s.Suspects, job) })
	}
	for _, xid := range survey.Xids {
		if xid.UUID != s.UUID {
			continue
		}
		switch class := table.Class(xid.Number); {
		case class == XidFault, class == XidLink && s.Reading.Recovery == nil:
			message = cmp.Or(message, fmt.Sprintf("Xid %d: %s", xid.Number, cmp.Or(xidMeanings[xid.Number], "the GPU needs a reset")))
		case class == XidSuspect && warned && len(suspects) == 0:
			message = cmp.Or(message, fmt.Sprintf("Xid %d: the second suspect Xid in a day, and not from the same job", xid.Number))
		case class == XidSuspect:
			s.SuspectAt, s.Suspects = survey.At, suspects
		case xid.Number == xidContained:
			s.ContainedAt = survey.At
		}
	}
	return message
}

func (s *Slot) examineMemory(now time.Time) string {
	r, known := &s.Reading, s.Uncorrected
	s.Uncorrected = cmp.Or(r.Uncorrected, known)
	switch {
	case r.RemapFailed:
		return "a row of its memory could not be remapped; the GPU needs replacing"
	case known != nil && *s.Uncorrected > *known && now.Sub(s.ContainedAt) > containedWindow:
		return fmt.Sprintf("its uncorrected ECC errors have risen from %d to %d", *known, *s.Uncorrected)
	}
	return ""
}

func describeRecovery(action int) string {
	if action < len(recoveryActions) {
		return "the driver asks for " + recoveryActions[action]
	}
	return fmt.Sprintf("the driver asks for recovery action %d", action)
}

// FatalXid returns the first Xid of the survey that ends the work on a card, although the card may be sound.
func (s *Survey) FatalXid(uuid string, table XidTable) (number int, found bool) {
	at := slices.IndexFunc(s.Xids, func(xid Xid) bool {
		class := table.Class(xid.Number)
		return xid.UUID == uuid && (class == XidApplication || class == XidSuspect)
	})
	if at < 0 {
		return 0, false
	}
	return s.Xids[at].Number, true
}
