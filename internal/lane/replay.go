package lane

import (
	"context"
	"time"

	"github.com/kbench-dev/kbench/internal/blame"
	"github.com/kbench-dev/kbench/internal/report"
)

// outlast is how many times as long as the failed attempt the replays must take. Beside a fast
// candidate the reference makes the calls of nearly all that time, and beside its copy of under half.
const outlast = 4

// CopesAlone replays the inputs of e's last attempt with a copy of the reference in its place, and
// reports whether that went well. It repeats that, since a reference may wear out with the number of its calls.
func (b *Bench) CopesAlone(ctx context.Context, e *Entrant) bool {
	unread := &report.Record{}
	s := b.leased(ctx, unread, func() *blame.Setback {
		for replayed := time.Duration(0); replayed <= outlast*e.lastTook; {
			took, s := b.replay(ctx, e, unread)
			if s != nil {
				return s
			}
			replayed += took
		}
		return nil
	})
	return s == nil
}

// TryControl replays those inputs once, and returns what went wrong, if anything.
func (b *Bench) TryControl(ctx context.Context, e *Entrant) *blame.Setback {
	unread := &report.Record{}
	return b.leased(ctx, unread, func() *blame.Setback {
		_, s := b.replay(ctx, e, unread)
		return s
	})
}

func (b *Bench) replay(ctx context.Context, e *Entrant, r *report.Record) (time.Duration, *blame.Setback) {
	control := b.target.Control("")
	control.CheckOnly = e.CheckOnly
	defer control.Close()
	if s := b.ready(ctx, control); s != nil {
		return 0, s
	}
	_, s := b.evaluate(ctx, control, e.lastSeed, r)
	return control.lastTook, s
}
