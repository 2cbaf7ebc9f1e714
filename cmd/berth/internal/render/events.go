package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/berth-scheduler/berth/pkg/events"
)

// eventRow has fixed widths, since events are printed as they come.
const eventRow = "%-23s  %-16s  %-12s  %-15s  %s\n"

// EventHeader is the line above those of Event.
func EventHeader() string { return fmt.Sprintf(eventRow, "TIME", "EVENT", "SUBJECT", "BY", "DETAILS") }

// Event writes an audit event on one line. Only a wide one has the data's lists and mappings.
func Event(e *event.Event, zone *time.Location, wide bool) string {
	name := strings.TrimSuffix(strings.TrimPrefix(e.Type(), "io.berth."), ".v1")
	// Data that names no actor leaves the column empty.
	var cause events.Cause
	_ = json.Unmarshal(e.Data(), &cause)
	cell := func(text string) string { return cmp.Or(Escape(text), "-") }
	return fmt.Sprintf(eventRow, e.Time().In(zone).Format(time.DateTime+".000"), cell(name), cell(e.Subject()), cell(cause.Actor), cell(eventDetails(e, wide)))
}

func eventDetails(e *event.Event, wide bool) string {
	var fields map[string]json.RawMessage
	if wide || json.Unmarshal(e.Data(), &fields) != nil {
		return string(e.Data())
	}
	delete(fields, "actor")
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if value := briefValue(fields[name]); value != "" {
			pairs = append(pairs, name+"="+shorten(value, 60))
		}
	}
	return strings.Join(pairs, " ")
}

// briefValue gives a scalar, or a reason's code, and "" for anything else.
func briefValue(raw json.RawMessage) string {
	var value any
	if json.Unmarshal(raw, &value) != nil {
		return ""
	}
	switch value := value.(type) {
	case float64, bool:
		return string(raw)
	case map[string]any:
		code, _ := value["code"].(string)
		return code
	case string:
		if value == "" || shellWord.MatchString(value) {
			return value
		}
		return strconv.Quote(value)
	}
	return ""
}
