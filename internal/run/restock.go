package run

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/kbench-dev/kbench/internal/spare"
)

const (
	// maxRestockers bounds the spares that are being made at once.
	maxRestockers = 4
	// streamPause is the silence which shows that a stream's writer is waiting for something, and is no mere list.
	streamPause = 100 * time.Millisecond
)

// keepSpares fills the stock whenever that holds up no other work, until the function that it returns is called.
func (s *Service) keepSpares(reach spare.Reach) (stop func()) {
	ctx, cancel := context.WithCancel(s.closing)
	var restockers sync.WaitGroup
	for range max(1, min(maxRestockers, s.pool.BuildsAtOnce(s.host.Leases().UntimedCPUs()))) {
		restockers.Go(func() { s.restock(ctx, reach) })
	}
	return func() {
		cancel()
		restockers.Wait()
	}
}

func (s *Service) restock(ctx context.Context, reach spare.Reach) {
	share := func(ctx context.Context, n int) ([]int, func(), error) {
		return s.host.Leases().Share(ctx, n, "keeping sandboxes ready")
	}
	for ctx.Err() == nil {
		changed := s.spares.Changed()
		worked := false
		s.schedule.duringLull(ctx, func(lull context.Context) { worked = s.spares.Work(lull, reach, share) })
		if !worked {
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
}

// streamKeeper keeps spares for a stream of candidates, from its first pause to its end.
// So a list that is merely piped in starts nothing that it will not use.
type streamKeeper struct {
	service *Service

	mu    sync.Mutex
	stop  func() // nil until the first pause
	ended bool
}

// watch passes the stream's paths on.
func (k *streamKeeper) watch(paths iter.Seq[string]) iter.Seq[string] {
	return func(yield func(string) bool) {
		defer k.end()
		paused := time.AfterFunc(streamPause, k.begin)
		defer paused.Stop()
		for path := range paths {
			paused.Stop()
			if !yield(path) {
				return
			}
			paused.Reset(streamPause)
		}
	}
}

func (k *streamKeeper) begin() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stop == nil && !k.ended {
		k.stop = k.service.keepSpares(spare.OneSpec)
	}
}

// end may be repeated.
func (k *streamKeeper) end() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stop != nil {
		k.stop()
	}
	k.ended = true
}

// UseSpares does nothing, as a substitute's builds need no task.
func (substituteHost) UseSpares(*spare.Stock) {}
