package cluster

import (
	"math"
	"time"

	"github.com/berth-scheduler/berth/pkg/model"
)

// Time is an instant in milliseconds since 1970. Zero means "not yet".
type Time int64

// Never is later than every instant.
const Never Time = math.MaxInt64

// TimeOf converts a clock reading.
func TimeOf(t time.Time) Time { return Time(t.UnixMilli()) }

// Add returns the instant d later.
func (t Time) Add(d model.Duration) Time { return t + Time(Milliseconds(d)) }

// Sub returns how long after earlier t is.
func (t Time) Sub(earlier Time) model.Duration {
	return model.Duration(t-earlier) * model.Duration(time.Millisecond)
}

// UTC converts the instant for users.
func (t Time) UTC() time.Time { return time.UnixMilli(int64(t)).UTC() }

// Optional converts the instant for users, or gives nil if it is unset or Never.
func (t Time) Optional() *time.Time {
	if t == 0 || t == Never {
		return nil
	}
	return new(t.UTC())
}

// Milliseconds gives d in the unit of Time.
func Milliseconds(d model.Duration) int64 { return time.Duration(d).Milliseconds() }
