package bearer

import (
	"errors"
	"hash/maphash"
	"net"

	"golang.org/x/time/rate"
)

const (
	failuresPerSecond, failureBurst = 10, 100
	// Addresses share this many allowances, so that no number of them can fill the memory.
	failureBuckets = 1024
)

// ErrTooManyFailures stands for the refusal of a token, from an address that has had too many. A second later it may try again.
var ErrTooManyFailures = errors.New("too many requests from this address have had a token that does not work")

// failures bounds the work that bad tokens cause. It never holds back a good one, which may share its address with them.
type failures struct {
	seed    maphash.Seed
	buckets []*rate.Limiter
}

func newFailures() failures {
	f := failures{seed: maphash.MakeSeed()}
	for range failureBuckets {
		f.buckets = append(f.buckets, rate.NewLimiter(failuresPerSecond, failureBurst))
	}
	return f
}

func (f failures) allow(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return f.buckets[maphash.String(f.seed, host)%failureBuckets].Allow()
}
