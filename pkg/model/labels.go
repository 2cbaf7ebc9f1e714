package model

import (
	"maps"
	"slices"
)

const (
	maxLabels      = 64
	maxLabelLength = 256
)

var labelKey = newPattern(`^[A-Za-z0-9][A-Za-z0-9._/:@+-]{0,127}$`)

// Labels are free text by key, on a job or a node.
type Labels map[string]string

// Include reports whether every one of the wanted labels is there, with the same value.
func (l Labels) Include(wanted Labels) bool {
	for key, value := range wanted {
		if got, ok := l[key]; !ok || got != value {
			return false
		}
	}
	return true
}

func (ps *Problems) checkLabels(path string, labels Labels) {
	if ps.tooMany(path, "use fewer", len(labels), maxLabels) {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if !labelKey.matches(key) {
			ps.Add(path+"."+key, "use up to 128 letters, digits and . _ / : @ + -, starting with a letter or digit", "%q is not a valid key", key)
		}
		ps.checkText(path+"."+key, labels[key])
		if len(labels[key]) > maxLabelLength {
			ps.Add(path+"."+key, "shorten it", "it has %d bytes, and the limit is %d", len(labels[key]), maxLabelLength)
		}
	}
}
