package cluster

import (
	"math/bits"
	"slices"
	"sort"

	"github.com/berth-scheduler/berth/pkg/model"
)

const (
	// pointsPerWindow sets how finely the start of a window can be told.
	pointsPerWindow = 1000
	// maxPoints bounds a meter's memory, however many attempts it has counted.
	maxPoints = 5 * pointsPerWindow
)

// Meter integrates a changing number of GPUs over time.
//
// Its total is exact from its last change on. Earlier totals are exact too,
// except between changes that are closer together than a thousandth of the
// window; there they are interpolated. Only differences of totals are used, so
// the total may wrap around.
type Meter struct {
	Rate   model.Milli
	points []meterPoint
}

type meterPoint struct {
	at    Time
	total model.GPUTime
}

// Total is all that was counted up to t.
func (m *Meter) Total(t Time) model.GPUTime {
	if len(m.points) == 0 || t < m.points[0].at {
		return 0
	}
	if last := m.points[len(m.points)-1]; t >= last.at {
		return last.total + model.GPUTime(m.Rate)*model.GPUTime(t-last.at)
	}
	next := m.after(t)
	a, b := m.points[next-1], m.points[next]
	if b.total-a.total < 0 {
		// A late change next to an interpolated point can leave it too high.
		return b.total
	}
	high, low := bits.Mul64(uint64(b.total-a.total), uint64(t-a.at))
	part, _ := bits.Div64(high, low, uint64(b.at-a.at))
	return a.total + model.GPUTime(part)
}

// InWindow is what was counted in the window that ends now.
func (m *Meter) InWindow(now Time, window model.Duration) model.GPUTime {
	return m.Total(now) - m.Total(now.Add(-window))
}

// Average is the mean rate in the window, or since the meter began if that is shorter.
func (m *Meter) Average(now Time, window model.Duration) float64 {
	if len(m.points) == 0 || now <= m.points[0].at {
		return float64(m.Rate)
	}
	from := max(now.Add(-window), m.points[0].at)
	return float64(m.Total(now)-m.Total(from)) / float64(now-from)
}

func (m *Meter) after(t Time) int {
	return sort.Search(len(m.points), func(i int) bool { return m.points[i].at > t })
}

// change alters the rate from at on. That may be in the past, since an exit can be reported late.
func (m *Meter) change(at Time, delta model.Milli, window model.Duration) {
	if delta == 0 {
		return
	}
	m.mark(at, window)
	for i := m.after(at); i < len(m.points); i++ {
		m.points[i].total += model.GPUTime(delta) * model.GPUTime(m.points[i].at-at)
	}
	m.Rate += delta
}

// add counts an amount all at once.
func (m *Meter) add(now Time, amount model.GPUTime, window model.Duration) {
	// The point just before keeps the step from being spread over the time since the last one.
	if len(m.points) == 0 || m.points[len(m.points)-1].at < now-1 {
		m.mark(now-1, window)
	}
	m.mark(now, window)
	m.points[len(m.points)-1].total += amount
}

// mark makes sure that there is a point at t.
func (m *Meter) mark(t Time, window model.Duration) {
	point := meterPoint{t, m.Total(t)}
	next := m.after(t)
	spacing := Time(Milliseconds(window) / pointsPerWindow)
	switch {
	case next > 0 && m.points[next-1].at == t:
	case next == len(m.points) && next >= 2 && t-m.points[next-2].at < spacing:
		m.points[next-1] = point
	default:
		m.points = slices.Insert(m.points, next, point)
		if len(m.points) > maxPoints {
			m.thin(t.Add(-window))
		}
	}
}

// thin drops every other point from before the window, or from the older half
// if that is more. Old history stays, more coarsely, in case the window grows.
func (m *Meter) thin(windowStart Time) {
	old := max(m.after(windowStart)-1, len(m.points)/2)
	kept := m.points[:0]
	for i, point := range m.points {
		if i >= old || i%2 == 0 {
			kept = append(kept, point)
		}
	}
	m.points = kept
}
