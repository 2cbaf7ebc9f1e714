// Package fields reads and writes a stream of records, each a length and then fields in a fixed order.
//
// One function describes a record for both directions, so a reader cannot drift from its writer. A field or a
// record that an older writer did not have reads as zero, so a format grows by adding to the end of either.
package fields

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// ErrMore means that the writer knew fields or records that the reader does not.
var ErrMore = errors.New("a record has more fields than its format")

// Coder either writes the values that it is shown, or fills them in. After an error it reads only zeros.
type Coder struct {
	in  *bufio.Reader
	out io.Writer
	// data is what has been written and not flushed, or what is left to read of the innermost record.
	data      []byte
	outermost []byte
	depth     int
	err       error

	words       []string
	wordNumbers map[string]int
}

// NewWriter returns a Coder that writes.
func NewWriter(out io.Writer) *Coder { return &Coder{out: out, wordNumbers: map[string]int{}} }

// NewReader returns a Coder that reads. Several may take turns on one reader.
func NewReader(in *bufio.Reader) *Coder { return &Coder{in: in} }

// Reading reports whether the Coder fills values in.
func (c *Coder) Reading() bool { return c.in != nil }

// Err is the first error.
func (c *Coder) Err() error { return c.err }

// Fail records an error, unless it is nil or there has been one.
func (c *Coder) Fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// Flush hands on the records that have been written, and returns the first error.
func (c *Coder) Flush() error {
	if c.err == nil {
		_, c.err = c.out.Write(c.data)
	}
	c.data = c.data[:0]
	return c.err
}

// Record codes what fields does as one record. Every field is inside one, and records nest.
func (c *Coder) Record(fields func()) {
	if c.Reading() {
		c.readRecord(fields)
	} else {
		c.writeRecord(fields)
	}
}

// Series codes a count and then as many records, so that a long list need not be in memory whole.
// A reader's count is ignored.
func (c *Coder) Series(count int, fields func(i int)) {
	c.Record(func() { Int(c, &count) })
	for i := 0; i < count && c.err == nil; i++ {
		if c.Reading() && c.AtEnd() {
			c.Fail(fmt.Errorf("a series ends after %d of its %d records", i, count))
			return
		}
		c.Record(func() { fields(i) })
	}
}

// AtEnd reports whether a reader has no more records, or has failed.
func (c *Coder) AtEnd() bool {
	_, err := c.in.Peek(1)
	if !errors.Is(err, io.EOF) {
		c.Fail(err)
	}
	return err != nil || c.err != nil
}

func (c *Coder) writeRecord(fields func()) {
	const flushAt = 1 << 20
	start := len(c.data)
	c.data = append(c.data, 0)
	c.depth++
	fields()
	c.depth--
	var length [binary.MaxVarintLen64]byte
	if size := binary.PutUvarint(length[:], uint64(len(c.data)-start-1)); size == 1 {
		c.data[start] = length[0]
	} else {
		c.data = slices.Replace(c.data, start, start+1, length[:size]...)
	}
	if c.depth == 0 && len(c.data) >= flushAt {
		_ = c.Flush() // the error is kept
	}
}

func (c *Coder) readRecord(fields func()) {
	var record []byte
	if c.depth > 0 {
		record = c.take()
	} else if !c.AtEnd() {
		record = c.readOutermost()
	}
	after := c.data
	c.data = record
	c.depth++
	fields()
	c.depth--
	if len(c.data) > 0 {
		c.Fail(ErrMore)
	}
	c.data = after
}

// readOutermost grows its buffer as the bytes come, so that a false length costs no memory.
func (c *Coder) readOutermost() []byte {
	const step = 1 << 20
	length, err := binary.ReadUvarint(c.in)
	c.outermost = c.outermost[:0]
	for err == nil && uint64(len(c.outermost)) < length {
		have := len(c.outermost)
		more := int(min(length-uint64(have), step))
		c.outermost = slices.Grow(c.outermost, more)[:have+more]
		_, err = io.ReadFull(c.in, c.outermost[have:])
	}
	c.Fail(err)
	return c.outermost
}

func (c *Coder) uvarint() uint64 {
	if len(c.data) == 0 || c.err != nil {
		return 0
	}
	value, size := binary.Uvarint(c.data)
	if size <= 0 {
		c.Fail(errors.New("a number is malformed"))
		return 0
	}
	c.data = c.data[size:]
	return value
}

// length codes the number of things that follow, each of which takes at least a byte.
func (c *Coder) length(count int) int {
	if !c.Reading() {
		c.data = binary.AppendUvarint(c.data, uint64(count))
		return count
	}
	read := c.uvarint()
	if read > uint64(len(c.data)) {
		c.Fail(errors.New("a field is longer than its record"))
		return 0
	}
	return int(read)
}

// take reads a length, and returns as many bytes. They last as long as the outermost record.
func (c *Coder) take() []byte {
	count := c.length(0)
	taken := c.data[:count]
	c.data = c.data[count:]
	return taken
}
