package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
)

// eventRow has fixed widths, since events are printed as they come.
const eventRow = "%-23s  %-20s  %-10s  %-10s  %s\n"

// EventHeader is the line above those of Event.
func EventHeader() string { return fmt.Sprintf(eventRow, "TIME", "EVENT", "SUBJECT", "BY", "DETAILS") }

// Event writes an audit event on one line. Only a wide one has the data's lists and mappings.
func Event(e *event.Event, zone *time.Location, wide bool) string {
	name := strings.TrimSuffix(strings.TrimPrefix(e.Type(), "io.berth."), ".v1")
	actor, _ := e.Extensions()["actor"].(string)
	cell := func(text string) string { return cmp.Or(Escape(text), "-") }
	return fmt.Sprintf(eventRow, e.Time().In(zone).Format(time.DateTime+".000"), cell(name), cell(e.Subject()), cell(actor), cell(eventDetails(e, wide)))
}

func eventDetails(e *event.Event, wide bool) string {
	var fields map[string]json.RawMessage
	if wide || json.Unmarshal(e.Data(), &fields) != nil {
		return string(e.Data())
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		value := string(fields[name])
		var coded struct{ Code string }
		if json.Unmarshal(fields[name], &coded) == nil && coded.Code != "" {
			value = coded.Code
		}
		if bare := strings.Trim(value, `"`); shellWord.MatchString(bare) {
			value = bare
		}
		if value[0] != '{' && value[0] != '[' && value != "null" && value != `""` && value != e.Subject() || value == e.Subject() && fields[name][0] != '"' {
			pairs = append(pairs, name+"="+shorten(value, 60))
		}
	}
	return strings.Join(pairs, " ")
}
