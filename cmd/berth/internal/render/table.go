package render

import (
	"bufio"
	"cmp"
	"io"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// Table is a borderless table. Its cells are escaped, and an empty one shows as "-".
type Table struct {
	rows [][]string
}

// NewTable starts a table with its header.
func NewTable(header ...string) *Table { return &Table{rows: [][]string{header}} }

// Add appends a row. Cells beyond the header are dropped, so one row can serve a narrow and a wide table.
func (t *Table) Add(cells ...string) {
	row := make([]string, len(t.rows[0]))
	copy(row, cells)
	for i, cell := range row {
		row[i] = cmp.Or(Escape(cell), "-")
	}
	t.rows = append(t.rows, row)
}

func (t *Table) drop(heading string) {
	if column := slices.Index(t.rows[0], heading); column >= 0 {
		for i, row := range t.rows {
			t.rows[i] = slices.Delete(row, column, column+1)
		}
	}
}

// dropIfEmpty spares those who do not use a feature its columns.
func (t *Table) dropIfEmpty(headings ...string) *Table {
	for _, heading := range headings {
		column := slices.Index(t.rows[0], heading)
		if column >= 0 && !slices.ContainsFunc(t.rows[1:], func(row []string) bool { return row[column] != "-" }) {
			t.drop(heading)
		}
	}
	return t
}

// Write prints the table with its columns aligned.
func (t *Table) Write(w io.Writer, header bool) error {
	rows := t.rows
	if !header {
		rows = rows[1:]
	}
	widths := make([]int, len(t.rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], cellWidth(cell))
		}
	}
	out := bufio.NewWriter(w)
	for _, row := range rows {
		for i, cell := range row {
			padding := "\n"
			if i < len(row)-1 {
				padding = strings.Repeat(" ", widths[i]-cellWidth(cell)+2)
			}
			// The writer keeps its first error for Flush.
			_, _ = out.WriteString(cell + padding)
		}
	}
	return out.Flush()
}

// cellWidth counts terminal cells: none for a combining mark, and two for a wide character.
func cellWidth(text string) int {
	cells := 0
	for _, char := range text {
		switch kind := width.LookupRune(char).Kind(); {
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			cells += 2
		case !unicode.In(char, unicode.Mn, unicode.Cf):
			cells++
		}
	}
	return cells
}
