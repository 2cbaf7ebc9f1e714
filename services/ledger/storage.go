package ledger

import (
	"context"
	"time"

	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/events"
	"github.com/berth-scheduler/berth/pkg/model"
)

// retain keeps the streams' retention as the settings have it.
func (l *shell) retain(ctx context.Context) error {
	var applied, settings *model.Settings
	for {
		changed := l.replica.Read(func(s *cluster.State) { settings = s.Settings })
		if settings != applied {
			if err := l.conn.Retain(ctx, time.Duration(*settings.JobRetention), bus.ArchiveStream, bus.ChildrenStream, bus.TailStream); err != nil {
				return err
			}
			if err := l.public.Retain(ctx, time.Duration(*settings.EventRetention), events.AuditStream, events.SelectionStream); err != nil {
				return err
			}
			applied = settings
		}
		if err := await(ctx, changed); err != nil {
			return err
		}
	}
}

// progress tells one goroutine how many rounds another has recorded.
type progress struct {
	latest chan uint64
	heard  uint64
}

func newProgress() *progress { return &progress{latest: make(chan uint64, 1)} }

func (p *progress) reach(round uint64) {
	select {
	case <-p.latest:
	default:
	}
	p.latest <- round
}

func (p *progress) await(ctx context.Context, round uint64) error {
	for p.heard < round {
		select {
		case p.heard = <-p.latest:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
