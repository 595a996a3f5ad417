package lease

import (
	"context"
	"sync"

	"github.com/kbench-dev/kbench/internal/flock"
)

// A wait for a lock takes a thread, and keeps it even if the wait is cancelled. Behind one long lease, a server's
// cancelled jobs could use up all that Go allows. So all who wait for one ticket share a watch on it.
var watches sync.Map // a watched to a *watch

type watched struct {
	path  string
	since int64 // a later ticket may get the same path
}

type watch struct {
	ended chan struct{}
	err   error
}

// awaitRelease waits until t's owner has let it go, and sees to it that its file is closed.
func (t ticket) awaitRelease(ctx context.Context) error {
	key := watched{t.file.Name(), t.Since.UnixNano()}
	found, shared := watches.LoadOrStore(key, &watch{ended: make(chan struct{})})
	w := found.(*watch)
	if shared {
		_ = t.file.Close()
	} else {
		go func() {
			if w.err = flock.Wait(context.Background(), t.file, flock.Shared); w.err == nil {
				_ = t.file.Close()
			}
			watches.Delete(key)
			close(w.ended)
		}()
	}
	select {
	case <-w.ended:
		return w.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
