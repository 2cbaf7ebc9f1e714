package cluster

import "github.com/berth-scheduler/berth/pkg/model"

// Receipt is the matcher's answer to a user's request.
type Receipt struct {
	// Job is the first of Count jobs with consecutive ids that a submission made.
	Job     JobID          `json:"job,omitempty"`
	Count   int            `json:"count,omitempty"`
	Changes []model.Change `json:"changes,omitempty"`
	// Duplicate means that the key was known, and nothing was done. Job and Count are those of the first time.
	Duplicate bool     `json:"duplicate,omitempty"`
	Refusal   *Refusal `json:"refusal,omitempty"`
}

// Refusal says why a request changed nothing.
type Refusal struct {
	Code RefusalCode `json:"code"`
	// Problems of a submission have paths below jobs[i], and those of resources below resources[i].
	Problems model.Problems `json:"problems"`
}

// RefusalCode is the kind of a refusal.
type RefusalCode string

// The kinds of refusal.
const (
	Invalid  RefusalCode = "invalid"
	NotFound RefusalCode = "not_found"
	// InUse: live jobs or other resources depend on what was to be deleted.
	InUse RefusalCode = "in_use"
	// KeyReused: the key is known, with other content.
	KeyReused RefusalCode = "key_reused"
)

// KeptReceipt is what is remembered of an accepted request, under its key.
type KeptReceipt struct {
	Digest Hash
	Job    JobID
	Count  int
	at     Time
}

// Kept returns what is remembered under an idempotency key, if it is still honoured now.
func (s *State) Kept(key Hash, now Time) (KeptReceipt, bool) {
	kept, ok := s.keys.receipts[key]
	return kept, ok && kept.at.Add(*s.Settings.KeyRetention) > now
}

type keyring struct {
	receipts map[Hash]KeptReceipt
	order    []Hash // oldest first
}

func (k *keyring) keep(key Hash, receipt KeptReceipt) {
	if _, known := k.receipts[key]; !known {
		k.order = append(k.order, key)
	}
	k.receipts[key] = receipt
}

func (k *keyring) expire(through Time) {
	for len(k.order) > 0 && k.receipts[k.order[0]].at <= through {
		delete(k.receipts, k.order[0])
		k.order = k.order[1:]
	}
}
