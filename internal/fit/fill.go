package fit

// horizon is how many coming tasks a card may choose from.
const horizon = 32

// A fill table counts in hundredths of a card. Amounts are rounded down, so whatever fits a card fits in the table.
const (
	levelSize = 10
	levels    = wholeCard/levelSize + 1
)

// shareMix has, for each level, the part of all tasks that take so much of a card, and that part times their mean share.
type shareMix [levels]struct{ part, taken float64 }

func (m *shareMix) add(share int, part float64) {
	at := &m[max(share/levelSize, 1)]
	at.part, at.taken = at.part+part, at.taken+float64(part*float64(share))
}

// fillTable says how much of what is left of a card the next tasks can be
// expected to fill, if the card takes each only when that is to its gain.
type fillTable struct {
	shares shareMix
	filled [levels]float64
}

func newFillTable(shares *shareMix) *fillTable {
	t := &fillTable{shares: *shares}
	for range horizon {
		later := t.filled
		for size, s := range shares {
			for left := size; s.part > 0 && left < levels; left++ {
				if gain := s.taken + float64(s.part*(later[left-size]-later[left])); gain > 0 {
					t.filled[left] += gain
				}
			}
		}
	}
	return t
}

func (t *fillTable) of(left int) float64 { return t.filled[left/levelSize] }
