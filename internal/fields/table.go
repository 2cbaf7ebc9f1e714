package fields

import "errors"

// Table numbers values that several others point to, so that they are one again after reading. The zero value is ready.
type Table[T any] struct {
	values  []*T
	numbers map[*T]int
}

// Ref codes a pointer as its number, which is 0 for nil. The value's record follows the first use of a number.
func (t *Table[T]) Ref(c *Coder, v **T, fields func(*T)) {
	var number int
	if !c.Reading() && *v != nil {
		if number = t.numbers[*v]; number == 0 {
			number = len(t.values) + 1
		}
	}
	switch Int(c, &number); {
	case number == 0:
	case number == len(t.values)+1:
		if c.Reading() {
			*v = new(T)
		}
		t.Define(c, *v, fields)
	case number < 0 || number > len(t.values):
		c.Fail(errors.New("a reference comes before its value"))
	case c.Reading():
		*v = t.values[number-1]
	}
}

// Define gives the next number to a value that has its place already, and codes its record.
func (t *Table[T]) Define(c *Coder, v *T, fields func(*T)) {
	if t.values = append(t.values, v); !c.Reading() {
		if t.numbers == nil {
			t.numbers = map[*T]int{}
		}
		t.numbers[v] = len(t.values)
	}
	c.Record(func() { fields(v) })
}

// Values lists all that have a number, in order.
func (t *Table[T]) Values() []*T { return t.values }
