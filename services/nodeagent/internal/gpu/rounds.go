//go:build linux

package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// hangsPerSurvey bounds a survey, however many cards hang. Cards that answer in time do not count against it.
const hangsPerSurvey = 3

type watchedCard struct {
	Card
	troubles      int
	troubledSince time.Time
	// abandoned says why the card is no longer asked, and lost is set while the driver has given it up.
	abandoned string
	lost      bool
	// askedIn is the last round that reached it, and hung is set if it did not answer in time then.
	askedIn int
	hung    bool
	// slow is set once it has hung with no other card's call in its way, until it answers in time.
	slow bool
	// late is an answer that came after its timeout, and has yet to be used.
	late *Reading
}

// readCards gives no readings, and says why, if every card hangs. That is the driver's doing, and counts against none of them.
func (m *Monitor) readCards(ctx context.Context) (readings []Reading, down string) {
	m.rounds++
	readings = make([]Reading, len(m.cards))
	for i, card := range m.cards {
		if readings[i] = (Reading{Card: card.Card, Lost: card.abandoned}); card.abandoned == "" {
			readings[i].Trouble = "it was not reached, as another GPU holds up NVML"
		}
	}
	m.askCards(ctx, readings)
	// An Xid that explains a reading belongs in the same survey.
	if m.reader != nil {
		if _, err := m.ask(ctx, aboutDriver); err != nil {
			m.Close()
		}
	}
	if m.allHang() {
		m.waitOutStall()
		return nil, fmt.Sprintf("the NVIDIA driver is stalled: no GPU gives a reading within gpus.timeout, which is %s", m.Timeout)
	}
	m.stalledSince = time.Time{}
	for i := range m.cards {
		if m.cards[i].askedIn == m.rounds {
			readings[i] = m.judge(i, readings[i])
		}
	}
	return readings, ""
}

// turns puts the cards that have been answering first, and within each kind those that have waited longest.
func (m *Monitor) turns() []int {
	var sound, suspects []int
	for offset := range m.cards {
		if m.cards[offset].abandoned == "" && !m.cards[offset].suspect() {
			sound = append(sound, offset)
		}
		// Suspects take turns at being first, or one could always be held up by another.
		if i := (offset + m.rounds) % len(m.cards); m.cards[i].abandoned == "" && m.cards[i].suspect() {
			suspects = append(suspects, i)
		}
	}
	byWait := func(a, b int) int { return cmp.Compare(m.cards[a].askedIn, m.cards[b].askedIn) }
	slices.SortStableFunc(sound, byWait)
	slices.SortStableFunc(suspects, byWait)
	return append(sound, suspects...)
}

func (c *watchedCard) suspect() bool { return c.hung || c.troubles > 0 }

// askCards fills in the readings of the cards that it reaches.
func (m *Monitor) askCards(ctx context.Context, readings []Reading) {
	for order, hangs := m.turns(), 0; len(order) > 0 && hangs < hangsPerSurvey && ctx.Err() == nil; {
		if m.reader == nil && (m.askDriver(ctx) != "" || len(m.cards) != len(readings)) {
			return
		}
		index, alone := order[0], len(m.pending) == 0
		card := &m.cards[index]
		a, err := m.ask(ctx, index)
		hung := errors.Is(err, errHung)
		switch {
		case hung && !errors.Is(err, errStillHung):
			hangs++
			if card.slow = card.slow || alone; !card.slow {
				// A call that hung before may hold a lock of the library, so this card gets another try.
				m.Close()
				continue
			}
		case err == nil:
			card.slow = false
		case !hung:
			m.Close()
		}
		readings[index] = *cmp.Or(a.Reading, card.late, &Reading{Card: card.Card, Trouble: fmt.Sprint(err)})
		card.askedIn, card.hung, card.late, order = m.rounds, hung, nil, order[1:]
	}
}

// allHang needs two cards, since nothing tells one that hangs from its driver.
func (m *Monitor) allHang() bool {
	hanging := 0
	for _, card := range m.cards {
		switch {
		case card.abandoned != "" || card.lost:
		case !card.hung:
			return false
		default:
			hanging++
		}
	}
	return hanging > 1
}

// waitOutStall keeps the reader for its Xids, but not for ever: its calls may never return.
func (m *Monitor) waitOutStall() {
	for i := range m.cards {
		m.cards[i].troubles = 0
	}
	if m.stalledSince.IsZero() {
		m.stalledSince = time.Now()
	} else if time.Since(m.stalledSince) >= m.GiveUpAfter {
		m.Close()
	}
}

// judge gives up on a card only after a while, since a busy driver can stall for seconds.
func (m *Monitor) judge(index int, r Reading) Reading {
	const minTroubles = 3
	card := &m.cards[index]
	if card.lost = r.Lost != ""; r.Answered() {
		card.Card, card.troubles = r.Card, 0
		return r
	}
	if r.UUID == "" || r.UUID == card.UUID {
		r.Card = card.Card
	}
	if r.Trouble == "" {
		return r
	}
	if card.troubles++; card.troubles == 1 {
		card.troubledSince = time.Now()
	}
	if card.troubles >= minTroubles && time.Since(card.troubledSince) >= m.GiveUpAfter && card.late == nil {
		card.abandoned = fmt.Sprintf("the GPU has given no reading for %s: %s", m.GiveUpAfter, r.Trouble)
		r.Lost, r.Trouble = card.abandoned, ""
	}
	return r
}
