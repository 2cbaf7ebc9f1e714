package cluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/pkg/model"
)

// JobID is a job's number, from 1 in order of acceptance, and for an array's child its index too.
// An array's children sort straight after it.
type JobID uint64

// indexBits hold a child's index plus one.
const indexBits = 20

// JobNumber returns the id of the job with this number.
func JobNumber(number uint64) JobID { return JobID(number << indexBits) }

// ParseJobID reads an id as users write it: 42, or 42:7.
func ParseJobID(text string) (JobID, error) {
	numberText, indexText, isChild := strings.Cut(text, ":")
	number, err := strconv.ParseUint(numberText, 10, 63-indexBits)
	id := JobNumber(number)
	if err == nil && isChild {
		var index uint64
		if index, err = strconv.ParseUint(indexText, 10, indexBits); index >= model.MaxArraySize {
			err = strconv.ErrRange
		}
		id = id.Child(int(index))
	}
	if err != nil || number == 0 {
		return 0, fmt.Errorf("%q is not a job id", text)
	}
	return id, nil
}

// Number is that of the job, or of a child's array.
func (id JobID) Number() uint64 { return uint64(id >> indexBits) }

// Plus returns the id of the job that was accepted so many later.
func (id JobID) Plus(jobs int) JobID { return JobNumber(id.Number() + uint64(jobs)) }

// Parent is a child's array, and any other job itself.
func (id JobID) Parent() JobID { return JobNumber(id.Number()) }

// Child returns the id of one of the array's children.
func (id JobID) Child(index int) JobID { return id.Parent() + JobID(index+1) }

// Index is false for a job that is not a child.
func (id JobID) Index() (int, bool) { return int(id-id.Parent()) - 1, id != id.Parent() }

func (id JobID) String() string {
	text := strconv.FormatUint(id.Number(), 10)
	if index, isChild := id.Index(); isChild {
		text += ":" + strconv.Itoa(index)
	}
	return text
}

// MarshalText implements encoding.TextMarshaler.
func (id JobID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *JobID) UnmarshalText(text []byte) (err error) {
	if *id = 0; string(text) != "0" {
		*id, err = ParseJobID(string(text))
	}
	return err
}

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
