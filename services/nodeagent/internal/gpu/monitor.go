//go:build linux

package gpu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// openWait is how long one survey waits for NVML to start, and openLimit how long all of them do.
	// Without nvidia-persistenced that takes seconds for each card.
	openWait  = 10 * time.Second
	openLimit = 3 * time.Minute
	// maxStuckReaders bounds the readers that were killed and cannot die.
	maxStuckReaders = 4
	// timeoutsPerSurvey bounds a survey, however many cards hang.
	timeoutsPerSurvey = 3
)

// Monitor surveys the cards, through a reader that it starts and replaces as needed. It is for one goroutine.
type Monitor struct {
	// Timeout is for one card's reading. A card that has given none for GiveUpAfter is lost.
	Timeout, GiveUpAfter time.Duration

	reader  *child[answer]
	started time.Time
	// open is set once the reader has loaded NVML.
	open   bool
	stuck  []*child[answer]
	asked  uint64
	driver Driver
	// cards is by NVML's index.
	cards []watchedCard
	xids  []Xid
}

type watchedCard struct {
	Card
	troubles      int
	troubledSince time.Time
	// abandoned says why the card is no longer asked.
	abandoned string
}

// Survey reads the cards one at a time, so that it is plain which one hangs the library or crashes it.
func (m *Monitor) Survey(ctx context.Context) Survey {
	down := m.askDriver(ctx)
	if down != "" && m.reader == nil && m.open {
		// That reader had worked. Only a new one can tell whether the driver has gone.
		down = m.askDriver(ctx)
	}
	var readings []Reading
	if down == "" {
		readings = m.readCards(ctx)
	}
	s := Survey{At: time.Now(), Driver: m.driver, Down: down, Readings: readings, Xids: m.xids}
	m.xids = nil
	return s
}

// Restart makes the next survey load the driver afresh and ask every card again.
func (m *Monitor) Restart(ctx context.Context) {
	if m.reader != nil && m.open {
		// This saves the Xids that the reader has yet to hand over.
		_, _ = m.ask(ctx, aboutDriver)
	}
	m.Close()
	for i := range m.cards {
		m.cards[i] = watchedCard{Card: m.cards[i].Card}
	}
}

// Close ends the reader.
func (m *Monitor) Close() {
	if m.reader != nil {
		m.reader.kill()
		m.stuck, m.reader = append(m.stuck, m.reader), nil
	}
}

// askDriver starts a reader if there is none. It returns why the driver is down, if it is.
func (m *Monitor) askDriver(ctx context.Context) string {
	var a answer
	var err error
	fresh := m.reader == nil || !m.open
	if fresh {
		a, err = m.openReader(ctx)
		if errors.Is(err, errHung) && time.Since(m.started) < openLimit {
			return SlowToStart
		}
	} else {
		a, err = m.ask(ctx, aboutDriver)
	}
	switch {
	case err != nil:
		a.Down = "NVML cannot be read: " + err.Error()
	case a.Down == "" && !fresh && a.Count != len(m.cards):
		a.Down = "the number of GPUs has changed"
	}
	if a.Down != "" {
		m.Close()
		return a.Down
	}
	if fresh {
		m.open, m.driver = true, a.Driver
	}
	if a.Count != len(m.cards) {
		m.cards = make([]watchedCard, a.Count)
		for i := range m.cards {
			m.cards[i].Index = i
		}
	}
	return ""
}

func (m *Monitor) openReader(ctx context.Context) (answer, error) {
	if m.reader == nil {
		m.open = false
		if m.stuck = slices.DeleteFunc(m.stuck, (*child[answer]).hasExited); len(m.stuck) >= maxStuckReaders {
			return answer{}, fmt.Errorf("%d processes are stuck in the driver", len(m.stuck))
		}
		reader, err := startChild[answer]([]string{readerName}, childEnvironment())
		if err != nil {
			return answer{}, err
		}
		m.reader, m.started = reader, time.Now()
	}
	return m.reader.next(ctx, time.After(openWait))
}

// errStillHung is for a call that hung in an earlier survey. It says nothing new of the library as a whole.
var errStillHung = fmt.Errorf("%w", errHung)

func (m *Monitor) ask(ctx context.Context, index int) (answer, error) {
	m.asked++
	// A reader that has died shows below.
	_ = json.NewEncoder(m.reader.input).Encode(question{ID: m.asked, Index: index})
	for deadline := time.After(m.Timeout); ; {
		a, err := m.reader.next(ctx, deadline)
		m.xids = append(m.xids, a.Xids...)
		switch {
		case err != nil:
			return a, err
		case a.ID != m.asked:
		case a.Busy:
			return a, errStillHung
		default:
			return a, nil
		}
	}
}

func (m *Monitor) readCards(ctx context.Context) []Reading {
	readings := make([]Reading, len(m.cards))
	var order, suspects []int
	for i, card := range m.cards {
		switch readings[i] = (Reading{Card: card.Card, Trouble: "it was not reached, as another GPU holds up NVML"}); {
		case card.abandoned != "":
			readings[i].Lost, readings[i].Trouble = card.abandoned, ""
		case card.troubles > 0:
			suspects = append(suspects, i)
		default:
			order = append(order, i)
		}
	}
	deadline, afterHang := time.Now().Add(timeoutsPerSurvey*m.Timeout), false
	for order = append(order, suspects...); len(order) > 0 && time.Now().Before(deadline) && ctx.Err() == nil; {
		if m.reader == nil && (m.askDriver(ctx) != "" || len(m.cards) != len(readings)) {
			return readings
		}
		index := order[0]
		a, err := m.ask(ctx, index)
		if errors.Is(err, errHung) && !errors.Is(err, errStillHung) && afterHang {
			// The call that hung before holds a lock of the library, so this card gets another try.
			m.Close()
			afterHang = false
			continue
		}
		if afterHang = errors.Is(err, errHung); err != nil && !afterHang {
			m.Close()
		}
		if err != nil {
			a.Reading = &Reading{Card: m.cards[index].Card, Trouble: err.Error()}
		}
		readings[index], order = m.judge(index, *a.Reading), order[1:]
	}
	// An Xid that explains a reading belongs in the same survey.
	if m.reader != nil {
		if _, err := m.ask(ctx, aboutDriver); err != nil {
			m.Close()
		}
	}
	return readings
}

// judge gives up on a card only after a while, since a busy driver can stall for seconds.
func (m *Monitor) judge(index int, r Reading) Reading {
	const minTroubles = 3
	card := &m.cards[index]
	if r.Answered() {
		*card = watchedCard{Card: r.Card}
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
	if card.troubles >= minTroubles && time.Since(card.troubledSince) >= m.GiveUpAfter {
		card.abandoned = fmt.Sprintf("the GPU has given no reading for %s: %s", m.GiveUpAfter, r.Trouble)
		r.Lost, r.Trouble = card.abandoned, ""
	}
	return r
}
