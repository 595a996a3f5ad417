package lane

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/spare"
)

// snapshots holds a pool's templates. It is safe for concurrent use.
type snapshots struct {
	progress *report.Progress
	probed   sync.Once
	possible bool
	noted    sync.Once

	mu        sync.Mutex
	most      int         // templates that nobody is using
	templates []*template // least recently used first
}

// template is the snapshot that the gated workers of one pattern start from, whatever their
// spec. The first of them is saved at its gate, and the later ones are clones of it.
type template struct {
	key   string
	users int // guarded by snapshots

	saving   sync.Mutex
	snapshot atomic.Pointer[sandbox.Snapshot]
	broken   atomic.Bool
}

// allow makes room for the templates of more lanes, each of which has two sides.
func (s *snapshots) allow(lanes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.most += 2 * lanes
}

// use returns nil if the pattern's workers cannot be clones. Otherwise the caller must leave the template.
func (s *snapshots) use(p pattern) *template {
	if !p.gated || p.task.Runtime != policy.Runsc {
		return nil
	}
	s.probed.Do(func() {
		err := p.in.CanSnapshot()
		if s.possible = err == nil; err != nil {
			s.note(err)
		}
	})
	if !s.possible {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	tm := &template{key: p.key()}
	if i := slices.IndexFunc(s.templates, func(other *template) bool { return other.key == tm.key }); i >= 0 {
		tm = s.templates[i]
		s.templates = slices.Delete(s.templates, i, i+1)
	}
	s.templates = append(s.templates, tm)
	if tm.broken.Load() {
		return nil
	}
	tm.users++
	return tm
}

func (s *snapshots) leave(tm *template) {
	s.mu.Lock()
	defer s.mu.Unlock()
	tm.users--
	excess := len(s.templates) - s.most
	s.templates = slices.DeleteFunc(s.templates, func(old *template) bool {
		if excess <= 0 || old.users > 0 {
			return false
		}
		excess--
		old.snapshot.Load().Remove()
		return true
	})
}

// launch returns a worker that is at its gate, if it has one. It is saved if more will follow.
func (s *snapshots) launch(ctx context.Context, p pattern, moreFollow bool) (*worker, error) {
	tm := s.use(p)
	if tm == nil {
		return p.launch(ctx, nil)
	}
	defer s.leave(tm)
	if moreFollow {
		if w, err := s.launchFirst(ctx, tm, p); w != nil || err != nil {
			return w, err
		}
	}
	from := tm.snapshot.Load()
	if from == nil || tm.broken.Load() {
		return p.launch(ctx, nil)
	}
	w, cloneErr := p.launch(ctx, from)
	if cloneErr == nil {
		return w, nil
	}
	w, err := p.launch(ctx, nil)
	if err == nil { // so the snapshot was at fault, and not the host
		s.giveUp(ctx, tm, cloneErr)
	}
	return w, err
}

// launchFirst returns nothing if another worker was the first, or if this one could not be saved.
// The others wait, as that is quicker than their own imports.
func (s *snapshots) launchFirst(ctx context.Context, tm *template, p pattern) (*worker, error) {
	tm.saving.Lock()
	defer tm.saving.Unlock()
	if tm.snapshot.Load() != nil || tm.broken.Load() {
		return nil, nil
	}
	w, err := p.launch(ctx, nil)
	if err != nil {
		return nil, err
	}
	if s.save(ctx, tm, w) != nil {
		w.close()
		return nil, nil
	}
	return w, nil
}

// save needs tm.saving. After an error, the worker is of no use.
func (s *snapshots) save(ctx context.Context, tm *template, w *worker) error {
	snapshot, err := w.task.Snapshot(ctx)
	if err != nil {
		s.giveUp(ctx, tm, err)
		return err
	}
	tm.snapshot.Store(snapshot)
	return nil
}

// beginSpare restores a clone if it can. Otherwise it leaves the imports to Advance, which can be interrupted.
func (s *snapshots) beginSpare(ctx context.Context, p pattern) (spare.Sandbox, error) {
	var from *sandbox.Snapshot
	if tm := s.use(p); tm != nil {
		defer s.leave(tm)
		from = tm.snapshot.Load()
	}
	if from != nil {
		w, err := p.launch(context.WithoutCancel(ctx), from)
		return spareWorker{worker: w}, err
	}
	w, err := p.create(ctx, nil)
	return spareWorker{w, func(ctx context.Context) error { return s.saveIfFirst(context.WithoutCancel(ctx), p, w) }}, err
}

func (s *snapshots) saveIfFirst(ctx context.Context, p pattern, w *worker) error {
	tm := s.use(p)
	if tm == nil {
		return nil
	}
	defer s.leave(tm)
	if !tm.saving.TryLock() {
		return nil
	}
	defer tm.saving.Unlock()
	if tm.snapshot.Load() != nil {
		return nil
	}
	return s.save(ctx, tm, w)
}

// giveUp does nothing if one spec's cancellation was the cause, as the template serves others too.
func (s *snapshots) giveUp(ctx context.Context, tm *template, cause error) {
	if ctx.Err() == nil {
		tm.broken.Store(true)
		s.note(cause)
	}
}

func (s *snapshots) note(cause error) {
	s.noted.Do(func() {
		s.progress.Note("note: each worker imports torch itself, as it cannot start from a snapshot: %v", cause)
	})
}
