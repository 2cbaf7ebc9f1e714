package cluster

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/berth-scheduler/berth/internal/sealed"
)

// The names below are stored in the log and the inbox, so none may change.
var (
	eventTypes = newRegistry(map[string]Event{
		"matcher.elected":  &MatcherElected{},
		"cluster.restored": &BackupRestored{},
		"request.answered": &RequestAnswered{},
		"resource.applied": &ResourceApplied{},
		"resource.deleted": &ResourceDeleted{},
		"budget.debited":   &BudgetDebited{},
		"ledger.advanced":  &LedgerAdvanced{},
		"node.joined":      &NodeJoined{},
		"node.lost":        &NodeLost{},
		"node.drained":     &NodeDrained{},
		"node.resumed":     &NodeResumed{},
		"node.removed":     &NodeRemoved{},
		"job.submitted":    &JobSubmitted{},
		"job.waiting":      &JobWaiting{},
		"job.held":         &JobHeld{},
		"hold.released":    &HoldReleased{},
		"job.earmarked":    &JobEarmarked{},
		"earmark.lapsed":   &EarmarkLapsed{},
		"job.claimed":      &JobClaimed{},
		"claim.released":   &ClaimReleased{},
		"job.selected":     &JobSelected{},
		"task.started":     &TaskStarted{},
		"task.ended":       &TaskEnded{},
		"attempt.stopping": &AttemptStopping{},
		"attempt.ended":    &AttemptEnded{},
		"job.requeued":     &JobRequeued{},
		"job.finished":     &JobFinished{},
		"job.released":     &JobReleased{},
		"array.closed":     &ArrayClosed{},

		"node.condition_changed": &NodeConditionChanged{},
		"gpus.resumed":           &GPUsResumed{},
		"task.measured":          &TaskMeasured{},
		"service.rolled_back":    &ServiceRolledBack{},
		"service.assessed":       &ServiceAssessed{},
		"copy.created":           &CopyCreated{},
		"copy.probed":            &CopyProbed{},
		"copy.draining":          &CopyDraining{},
		"copy.delayed":           &CopyDelayed{},
		"copy.released":          &CopyReleased{},
		"reservation.assigned":   &ReservationAssigned{},
		"instance.requested":     &InstanceRequested{},
		"instance.launched":      &InstanceLaunched{},
		"instance.retired":       &InstanceRetired{},
		"instance.stop_failed":   &InstanceStopFailed{},
		"instance.stopped":       &InstanceStopped{},
		"credential.added":       &CredentialAdded{},
		"credential.revoked":     &CredentialRevoked{},
	})
	proposalTypes = newRegistry(map[string]Proposal{
		"jobs.submit":     &SubmitJobs{},
		"job.cancel":      &CancelJob{},
		"resources.apply": &ApplyResources{},
		"resource.delete": &DeleteResource{},
		"node.drain":      &DrainNode{},
		"node.resume":     &ResumeNode{},
		"node.remove":     &RemoveNode{},
		"refusal.record":  &RecordRefusal{},
		"node.join":       &JoinNode{},
		"start.report":    &ReportStart{},
		"end.report":      &ReportEnd{},
		"usage.debit":     &Debit{},
		"job.preempt":     &Preempt{},
		"recorded.report": &ReportRecorded{},

		"condition.report":  &ReportCondition{},
		"use.report":        &ReportUse{},
		"service.scale":     &ScaleService{},
		"service.roll_back": &RollBackService{},
		"copies.change":     &ChangeCopies{},
		"drained.report":    &ReportDrained{},
		"readiness.report":  &ReportReadiness{},
		"consumable.adjust": &AdjustConsumable{},
		"node.interrupt":    &InterruptNode{},
		"node.launch":       &LaunchNode{},
		"launch.report":     &ReportLaunch{},
		"node.retire":       &RetireNode{},
		"stop.report":       &ReportStop{},
		"credential.add":    &AddCredential{},
		"credential.revoke": &RevokeCredential{},
	})
)

// TypeOf returns the name under which an event is stored.
func TypeOf(e Event) string { return eventTypes.names[reflect.TypeOf(e)] }

type registry[T any] struct {
	types map[string]reflect.Type
	names map[reflect.Type]string
}

func newRegistry[T any](examples map[string]T) registry[T] {
	r := registry[T]{map[string]reflect.Type{}, map[reflect.Type]string{}}
	for name, example := range examples {
		r.types[name], r.names[reflect.TypeOf(example)] = reflect.TypeOf(example).Elem(), name
	}
	return r
}

type envelope[Data any] struct {
	Type string `json:"type"`
	By   string `json:"by,omitempty"`
	Data Data   `json:"data"`
}

func (r registry[T]) encode(value T, by string) ([]byte, error) {
	return json.Marshal(envelope[T]{r.names[reflect.TypeOf(value)], by, value})
}

func (r registry[T]) decode(data []byte) (value T, by string, err error) {
	var raw envelope[json.RawMessage]
	if err := json.Unmarshal(data, &raw); err != nil {
		return value, "", err
	}
	known, ok := r.types[raw.Type]
	if !ok {
		return value, "", fmt.Errorf("the type %q is unknown, so %w: upgrade Berth", raw.Type, sealed.ErrNewer)
	}
	value, _ = reflect.TypeAssert[T](reflect.New(known))
	if err := json.Unmarshal(raw.Data, value); err != nil {
		return value, "", fmt.Errorf("decode %s: %w", raw.Type, err)
	}
	return value, raw.By, nil
}

// MarshalJSON implements json.Marshaler.
func (r Record) MarshalJSON() ([]byte, error) { return eventTypes.encode(r.Event, r.By) }

// UnmarshalJSON implements json.Unmarshaler.
func (r *Record) UnmarshalJSON(data []byte) (err error) {
	r.Event, r.By, err = eventTypes.decode(data)
	return err
}

// EncodeProposal gives the JSON object that the inbox stores.
func EncodeProposal(p Proposal) ([]byte, error) { return proposalTypes.encode(p, "") }

// DecodeProposal reads what EncodeProposal wrote.
func DecodeProposal(data []byte) (Proposal, error) {
	p, _, err := proposalTypes.decode(data)
	return p, err
}
