package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/model"
)

// Shape is the hardware that a job asks for. Live jobs that ask for the same
// share one Shape, so what is learnt about one holds for all.
type Shape struct {
	// Options has one entry for each preference, or a single one for any node.
	Options []Option
	Order   model.Order
	// Consumables are in order of name.
	Consumables []Want
	// Meter is what the job's budget counts.
	Meter model.Meter
	key   string
	jobs  int
}

// Want is so many units of a consumable.
type Want struct {
	Name  string
	Units int64
}

// Option is a preference with its defaults filled in.
type Option struct {
	Queue string
	// InstanceType is empty when any will do.
	InstanceType string
	// Zone is set only for a copy of a service.
	Zone  string
	Count int
	// WholeNode takes all that a node has, in place of the amounts below.
	WholeNode bool
	GPUs      model.Milli
	GPUMemory model.Size
	GPUModels []string
	CPUs      model.Milli
	Memory    model.Size

	// Container is set for a job with an image.
	Container   bool
	Requires    model.Requirements
	Reservation string
	// Expected is 0 when no runtime is expected.
	Expected, After model.Duration
}

// Need is what an option comes to on one kind of node.
type Need struct {
	Cards int
	// Share is taken from each of the cards.
	Share  Share
	CPUs   model.Milli
	Memory model.Size
}

// ShapeOf resolves a spec's preferences, counts and resources.
func ShapeOf(spec *model.JobSpec, meter model.Meter) *Shape {
	preferences := spec.Preferences
	if len(preferences) == 0 {
		preferences = []model.Preference{{Resources: cmp.Or(spec.Resources, &model.Resources{})}}
	}
	shape := &Shape{Options: make([]Option, len(preferences)), Order: spec.Order, Meter: meter}
	key := fmt.Appendf(nil, "%s %s %s %t;", spec.Queue, spec.Order, meter, spec.Image != "")
	for _, name := range slices.Sorted(maps.Keys(spec.Consumables)) {
		if units := spec.Consumables[name]; units > 0 {
			shape.Consumables, key = append(shape.Consumables, Want{name, units}), fmt.Appendf(key, "%q=%d;", name, units)
		}
	}
	var requires model.Requirements
	if r := spec.Requires; r != nil {
		requires, key = *r, fmt.Appendf(key, "%d %d %q;", int64(r.GPUMemory), int64(r.ComputeCapability), r.Labels)
	}
	for i, p := range preferences {
		o := Option{InstanceType: p.InstanceType, Count: *cmp.Or(p.Count, spec.Count, new(1)), WholeNode: true}
		o.Queue, o.Requires, o.Reservation, o.Container = spec.Queue, requires, p.Reservation, spec.Image != ""
		o.Expected, o.After = *cmp.Or(p.ExpectedRuntime, spec.ExpectedRuntime, new(model.Duration)), *cmp.Or(p.After, new(model.Duration))
		if r := cmp.Or(p.Resources, spec.Resources); r != nil {
			o.WholeNode = false
			o.GPUs, o.GPUMemory, o.CPUs, o.Memory = r.GPUs, r.GPUMemory, *cmp.Or(r.CPUs, new(model.One)), r.Memory
			o.GPUModels = slices.Compact(slices.Sorted(slices.Values(r.GPUModels)))
		}
		shape.Options[i] = o
		key = fmt.Appendf(key, "%q %d %t %d %d %q %d %d %q %d %d;",
			o.InstanceType, o.Count, o.WholeNode, int64(o.GPUs), int64(o.GPUMemory), o.GPUModels, int64(o.CPUs), int64(o.Memory),
			o.Reservation, int64(o.Expected), int64(o.After))
	}
	shape.key = string(key)
	return shape
}

// AcceptsModel reports whether the option can use cards of this model.
func (o *Option) AcceptsModel(gpuModel string) bool {
	return len(o.GPUModels) == 0 ||
		slices.ContainsFunc(o.GPUModels, func(m string) bool { return strings.EqualFold(m, gpuModel) })
}

// Shared reports whether the option asks for a share of one card, even if that comes to all of it.
func (o *Option) Shared() bool { return o.GPUs < model.One && (o.GPUs > 0 || o.GPUMemory > 0) }

// NeedOn returns what one task would take from such a node. It may be more than the node has.
func (o *Option) NeedOn(h *model.Hardware) Need {
	card := WholeCard(h)
	if o.WholeNode {
		return Need{Cards: h.GPUs, Share: card, CPUs: h.CPUs, Memory: h.Memory}
	}
	need := Need{CPUs: o.CPUs, Memory: o.Memory}
	switch {
	case o.GPUs >= model.One:
		need.Cards, need.Share = int(o.GPUs/model.One), card
	case o.Shared():
		need.Cards, need.Share = 1, max(card/sharesPerMiB*Share(o.GPUs), Share(o.GPUMemory)*sharesPerMiB)
	}
	return need
}

// Shares adds up the need's part of each card.
func (n Need) Shares() Share { return Share(n.Cards) * n.Share }

// GPUsOn gives the need in GPUs, with a share rounded up to a thousandth.
func (n Need) GPUsOn(h *model.Hardware) model.Milli {
	return model.Milli(n.Cards) * n.Share.Fraction(h)
}
