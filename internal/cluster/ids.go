package cluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strconv"
)

// JobID numbers jobs from 1, in order of acceptance.
type JobID uint64

// ParseJobID reads an id as users write it.
func ParseJobID(text string) (JobID, error) {
	number, err := strconv.ParseUint(text, 10, 63)
	if err != nil || number == 0 {
		return 0, fmt.Errorf("%q is not a job id", text)
	}
	return JobID(number), nil
}

func (id JobID) String() string { return strconv.FormatUint(uint64(id), 10) }

// AttemptID names one attempt of a job.
type AttemptID struct {
	Job JobID `json:"job"`
	// Number counts from 1.
	Number int `json:"attempt"`
}

// Compare orders attempts by job, then by number.
func (id AttemptID) Compare(other AttemptID) int {
	return cmp.Or(cmp.Compare(id.Job, other.Job), cmp.Compare(id.Number, other.Number))
}

// TaskID names one task. No id is ever used for a second process.
type TaskID struct {
	AttemptID
	// Rank counts from 0.
	Rank int `json:"rank"`
}

// String is safe in a file name.
func (id TaskID) String() string { return fmt.Sprintf("%s.%d.%d", id.Job, id.Number, id.Rank) }

// Hash stands for an idempotency key or a request's content, at a fixed size.
type Hash [16]byte

// HashOf hashes a list of strings, so that no two lists are confused.
func HashOf(parts ...string) Hash {
	var framed []byte
	for _, part := range parts {
		framed = append(binary.AppendUvarint(framed, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(framed)
	return Hash(sum[:len(Hash{})])
}

// MarshalText implements encoding.TextMarshaler.
func (h Hash) MarshalText() ([]byte, error) {
	return base64.RawURLEncoding.AppendEncode(nil, h[:]), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hash) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.AppendDecode(nil, text)
	if err != nil || len(raw) != len(h) {
		return fmt.Errorf("%q is not a hash", text)
	}
	*h = Hash(raw)
	return nil
}
