package model

import (
	"fmt"
	"slices"
	"strings"
)

// Problem is one mistake in a spec or a request.
type Problem struct {
	// Path names the field, as in preferences[1].count. It is empty for the whole.
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
	// File, Line and Column are set when the mistake was read from a file.
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

// String writes the problem as file:line:column: path: message, with the hint below.
func (p Problem) String() string {
	text := p.Message
	if p.Path != "" {
		text = p.Path + ": " + text
	}
	switch {
	case p.File != "" && p.Line > 0:
		text = fmt.Sprintf("%s:%d:%d: %s", p.File, p.Line, max(p.Column, 1), text)
	case p.File != "":
		text = p.File + ": " + text
	}
	if p.Hint != "" {
		text += "\n  hint: " + p.Hint
	}
	return text
}

// Problems is every mistake that was found. A list that is not empty is an error.
type Problems []Problem

// Error lists the problems, one after another.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Add appends a problem with a formatted message.
func (ps *Problems) Add(path, hint, format string, args ...any) {
	*ps = append(*ps, Problem{Path: path, Message: fmt.Sprintf(format, args...), Hint: hint})
}

// Under returns the problems with their paths moved below prefix.
func (ps Problems) Under(prefix string) Problems {
	var moved Problems
	for _, p := range ps {
		p.Path = strings.Trim(prefix+"."+p.Path, ".")
		moved = append(moved, p)
	}
	return moved
}

// Names become parts of NATS subjects and of file names, so they hold no dot or slash.
var resourceName = newPattern(`^[A-Za-z0-9][A-Za-z0-9_-]{0,127}$`)

func (ps *Problems) checkName(path, name string) {
	const hint = "use up to 128 letters, digits, - and _, starting with a letter or digit"
	if name == "" {
		ps.Add(path, hint, "a name is required")
	} else if !resourceName.matches(name) {
		ps.Add(path, hint, "%q is not a valid name", name)
	}
}

// Instance types, zones and hosts are often named with dots.
var dottedName = newPattern(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

func (ps *Problems) checkDottedName(path, name string) {
	const hint = "use up to 128 letters, digits, dots, - and _, starting with a letter or digit"
	if name == "" {
		ps.Add(path, hint, "a value is required")
	} else if !dottedName.matches(name) {
		ps.Add(path, hint, "%q is not a valid name", name)
	}
}

// tooMany adds a problem for a list that is over its limit, and reports whether it did.
func (ps *Problems) tooMany(path, hint string, count, limit int) bool {
	if count > limit {
		ps.Add(path, hint, "there are %d, and the limit is %d", count, limit)
	}
	return count > limit
}

// checkList checks each name of a list, and that none comes twice.
func (ps *Problems) checkList(path string, names []string, check func(path, name string)) {
	const most = 1000
	if ps.tooMany(path, "list fewer", len(names), most) {
		return
	}
	for i, name := range names {
		field := fmt.Sprintf("%s[%d]", path, i)
		if check(field, name); slices.Contains(names[:i], name) {
			ps.Add(field, "remove it", "%q is listed twice", name)
		}
	}
}

func (ps *Problems) checkMilli(path string, amount *Milli) {
	if amount != nil && (*amount < 0 || *amount > maxMilli) {
		ps.Add(path, "give a number such as 4 or 0.5", "%s is out of range", amount)
	}
}

func (ps *Problems) checkPriority(priority int) {
	if priority < -maxPriority || priority > maxPriority {
		ps.Add("priority", fmt.Sprintf("use a number from -%d to %[1]d", maxPriority), "%d is out of range", priority)
	}
}

func (ps *Problems) checkDuration(path string, d *Duration) {
	if d != nil && (*d < 0 || *d > Duration(maxDuration)) {
		ps.Add(path, "give a duration from 0s to 100 years", "%s is out of range", d)
	}
}

func (ps *Problems) checkPositiveDuration(path string, d *Duration) {
	ps.checkDuration(path, d)
	if d != nil && *d == 0 {
		ps.Add(path, "give a longer duration, or leave it out for the default", "it must be more than 0s")
	}
}
