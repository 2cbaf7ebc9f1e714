// Package clustertest compares states field by field, private ones included, so that no snapshot can forget one.
package clustertest

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/berth-scheduler/berth/internal/cluster"
)

const storeAdvice = `If the field is new, give it a place in internal/cluster/snapshot*.go: a fact goes at the end of its
record (fields.JSON takes any type that has a JSON form), and an index or a sum is worked out in snapshot_rebuild.go.`

// CoverAdvice says what to do about the fields that Missing lists.
const CoverAdvice = `No story gives these fields a value, so nothing shows that a snapshot keeps them. Add lines that do to
cmd/berth/internal/sim/testdata/snapshots/everything.txt, or name a type that is stored whole as JSON in clustertest/coverage.go.`

// Encode returns a state's snapshot.
func Encode(s *cluster.State) ([]byte, error) {
	var stored bytes.Buffer
	err := s.Snapshot().Write(&stored)
	return stored.Bytes(), err
}

// Restore passes a state through a snapshot, and fails unless what comes back is the same.
func Restore(s *cluster.State) (*cluster.State, error) { return Coverage(nil).Restore(s) }

// Restore is like the function, and notes the fields that had a value.
func (c Coverage) Restore(s *cluster.State) (*cluster.State, error) {
	stored, err := Encode(s)
	if err != nil {
		return nil, err
	}
	restored, err := cluster.ReadSnapshot(bytes.NewReader(stored))
	if err == nil {
		err = c.compare(s, restored)
	}
	if err == nil {
		err = encodesAs(restored, stored)
	}
	if err != nil {
		return nil, fmt.Errorf("the snapshot of round %d: %w\n%s", s.Round, err, storeAdvice)
	}
	return restored, nil
}

func encodesAs(s *cluster.State, want []byte) error {
	got, err := Encode(s)
	if err == nil && !bytes.Equal(got, want) {
		return errors.New("equal states give different bytes")
	}
	return err
}

// Compare names the first field in which two states differ. The cluster's own types must also be shared alike:
// two pointers to one node are not the same as pointers to two equal nodes. An empty list or map is the same as none.
func Compare(a, b *cluster.State) error { return Coverage(nil).compare(a, b) }

func (c Coverage) compare(a, b *cluster.State) error {
	w := newWalk(a, b)
	w.filled = c
	if difference := w.compareStates(); difference != "" {
		return errors.New(difference)
	}
	return nil
}
