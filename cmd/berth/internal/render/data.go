package render

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/goccy/go-yaml"
)

// JSON prints one value, indented.
func JSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// JSONList prints an array, which is [] and never null when there are no items.
func JSONList[T any](w io.Writer, items []T) error {
	if items == nil {
		items = []T{}
	}
	return JSON(w, items)
}

// YAML prints a document for each item, with the names and order of its JSON.
func YAML[T any](w io.Writer, items []T) error {
	for i, item := range items {
		text, err := json.Marshal(item)
		if err == nil {
			text, err = yaml.JSONToYAML(text)
		}
		if err != nil {
			return fmt.Errorf("write YAML: %w", err)
		}
		if i > 0 {
			text = append([]byte("---\n"), text...)
		}
		if _, err := w.Write(text); err != nil {
			return err
		}
	}
	return nil
}
