package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

var errTooDeep = errors.New("nested too deep")

// parseJSON reads a section that is one JSON value, or several in a row. The YAML library
// would take most JSON too, but slowly, and not with every escape or use of tabs.
func parseJSON(r *report, part section) (values []*node, isJSON bool) {
	if start := strings.TrimSpace(part.text); start[0] != '{' && start[0] != '[' {
		return nil, false
	}
	p := jsonParser{tokens: json.NewDecoder(strings.NewReader(part.text)), cursor: newCursor(part.text, part.firstLine)}
	p.tokens.UseNumber()
	for p.tokens.More() {
		value, err := p.value(1)
		if errors.Is(err, errTooDeep) {
			r.tooDeep(p.cursor.at)
			return nil, true
		} else if err != nil {
			return nil, false
		}
		values = append(values, value)
	}
	_, err := p.tokens.Token()
	return values, errors.Is(err, io.EOF)
}

type jsonParser struct {
	tokens *json.Decoder
	cursor *cursor
}

func (p *jsonParser) next() (json.Token, position, error) {
	rest := strings.TrimLeft(p.cursor.text[p.tokens.InputOffset():], " \t\n,:")
	token, err := p.tokens.Token()
	return token, p.cursor.seek(len(p.cursor.text) - len(rest)), err
}

func (p *jsonParser) value(depth int) (*node, error) {
	token, at, err := p.next()
	if err != nil {
		return nil, err
	}
	if depth > maxDepth {
		return nil, errTooDeep
	}
	switch token {
	case nil:
		return &node{shape: null, at: at}, nil
	case json.Delim('['):
		return p.list(at, depth)
	case json.Delim('{'):
		return p.mapping(at, depth)
	}
	return &node{at: at, text: fmt.Sprint(token)}, nil
}

func (p *jsonParser) list(at position, depth int) (*node, error) {
	n := &node{shape: list, at: at}
	for p.tokens.More() {
		item, err := p.value(depth + 1)
		if err != nil {
			return nil, err
		}
		n.items = append(n.items, item)
	}
	_, _, err := p.next()
	return n, err
}

func (p *jsonParser) mapping(at position, depth int) (*node, error) {
	n := &node{shape: mapping, at: at}
	for p.tokens.More() {
		key, keyAt, err := p.next()
		if err != nil {
			return nil, err
		}
		value, err := p.value(depth + 1)
		if err != nil {
			return nil, err
		}
		n.entries = append(n.entries, entry{fmt.Sprint(key), keyAt, value})
	}
	_, _, err := p.next()
	return n, err
}
