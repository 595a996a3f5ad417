package intake

import (
	"context"
	"crypto/sha256"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/run"
)

const (
	// maxKeptBytes bounds the files of the problems that no job uses. Each also has a copy or two of them in memory.
	maxKeptBytes = 512 << 20
	// A spec that fails its test is remembered for this long. That spares a batch of its candidates a test
	// each, and a reference that merely met a busy host is soon tried again.
	failureMemory = time.Minute
)

// problems keeps loaded specs by their content.
type problems struct {
	most            int
	now             func() time.Time
	isShortOfMemory func() bool
	// Each problem has one goroutine, from its load to its removal.
	living sync.WaitGroup

	mu   sync.Mutex
	kept []*loaded // least recently used first
}

// loaded is one caller's problem.
type loaded struct {
	key   [sha256.Size]byte
	end   context.CancelCauseFunc
	notes notes

	planned chan struct{} // closed once the fields after it are final
	bytes   int64         // of its files
	dir     string
	names   names
	problem *run.Problem // nil if there is an err
	err     error

	// The problems guard these.
	users   int
	tested  bool
	expires time.Time // zero for never
}

// acquire returns the problem with that key, which load starts to make if there is none. The caller must release it.
func (ps *problems) acquire(ctx context.Context, key [sha256.Size]byte, load func(context.Context, *loaded) error) *loaded {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.dropWhere(func(l *loaded) bool { return !l.expires.IsZero() && ps.now().After(l.expires) })
	if i := slices.IndexFunc(ps.kept, func(l *loaded) bool { return l.key == key }); i >= 0 {
		ps.kept[i].users++
		return ps.kept[i]
	}
	// The load belongs to no one job, as others may join it. It is traced with the first.
	ctx, end := context.WithCancelCause(context.WithoutCancel(ctx))
	l := &loaded{key: key, end: end, planned: make(chan struct{}), users: 1}
	ps.kept = append(ps.kept, l)
	ps.living.Go(func() { ps.live(ctx, l, load) })
	return l
}

func (ps *problems) live(ctx context.Context, l *loaded, load func(context.Context, *loaded) error) {
	l.err = load(ctx, l)
	close(l.planned)
	<-ctx.Done()
	if l.problem != nil {
		l.problem.Close()
	}
	_ = os.RemoveAll(l.dir) // the end of the service tries again
}

// release is where a problem's fate is decided, so that the job after one that failed never meets the same failure by accident.
func (ps *problems) release(l *loaded) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	l.users--
	i := slices.Index(ps.kept, l)
	switch {
	case i < 0:
		l.endIfUnused()
	case ps.isWorthKeeping(l):
		ps.kept = append(slices.Delete(ps.kept, i, i+1), l)
	default:
		ps.dropWhere(func(other *loaded) bool { return other == l })
	}
	ps.trim()
}

func (ps *problems) isWorthKeeping(l *loaded) bool {
	if l.tested {
		return true
	}
	select {
	case <-l.planned:
	default:
		return l.users > 0
	}
	if l.err != nil {
		return false // it started no task, so it costs little to find out again
	}
	if !l.problem.Tested() {
		return l.users > 0
	}
	err := l.problem.Wait()
	if err != nil && !fault.IsUsage(err) {
		return false
	}
	if _, broken := l.problem.Broken(); broken || err != nil {
		l.expires = ps.now().Add(failureMemory)
	}
	l.tested = true
	return true
}

// trim drops the unused problems that are beyond the bounds.
func (ps *problems) trim() {
	count, bytes := 0, int64(0)
	for _, l := range ps.kept {
		if l.users == 0 {
			count, bytes = count+1, bytes+l.bytes
		}
	}
	most := ps.most
	// An idle reference may hold as much memory as its limit allows. One goes at a time, as that takes a moment to show.
	if count > 1 && ps.isShortOfMemory() {
		most = min(most, count-1)
	}
	ps.dropWhere(func(l *loaded) bool {
		if l.users > 0 || count <= most && bytes <= maxKeptBytes {
			return false
		}
		count, bytes = count-1, bytes-l.bytes
		return true
	})
}

// dropWhere keeps later jobs from finding some problems. The jobs that use one already can finish.
func (ps *problems) dropWhere(match func(*loaded) bool) {
	ps.kept = slices.DeleteFunc(ps.kept, func(l *loaded) bool {
		if !match(l) {
			return false
		}
		l.endIfUnused()
		return true
	})
}

var errUnused = errors.New("no job needs the problem any more")

func (l *loaded) endIfUnused() {
	if l.users == 0 {
		l.end(errUnused)
	}
}

// close follows the release of every problem.
func (ps *problems) close() {
	ps.mu.Lock()
	ps.dropWhere(func(*loaded) bool { return true })
	ps.mu.Unlock()
	ps.living.Wait()
}
