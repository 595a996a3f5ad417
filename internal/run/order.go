package run

import (
	"cmp"
	"context"
	"iter"
)

// maxWaiting bounds the records that wait behind one that is not finished.
const maxWaiting = 256

// step waits for some work, and writes its result.
type step func() error

// inOrder runs the steps that produce adds, one after another, while produce goes on to
// start more work. The first error cancels produce's context and skips the later steps.
// If ctx is cancelled, the steps so far still run, and must not wait for long.
func inOrder(ctx context.Context, produce func(ctx context.Context, add func(step))) (err error) {
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	steps := make(chan step, maxWaiting)
	go func() {
		defer close(steps)
		produce(working, func(next step) { steps <- next })
	}()
	for next := range steps {
		if err == nil {
			err = next()
		}
		if err != nil {
			stop(err)
		}
	}
	return cmp.Or(context.Cause(ctx), err)
}

// interruptible ends when ctx does, even if paths is blocked.
func interruptible(ctx context.Context, paths iter.Seq[string]) iter.Seq[string] {
	return func(yield func(string) bool) {
		arrivals := make(chan string)
		// Nothing waits for this goroutine, as a read of standard input cannot be interrupted.
		go func() {
			defer close(arrivals)
			for path := range paths {
				select {
				case arrivals <- path:
				case <-ctx.Done():
					return
				}
			}
		}()
		for ctx.Err() == nil {
			select {
			case path, more := <-arrivals:
				if !more || !yield(path) {
					return
				}
			case <-ctx.Done():
			}
		}
	}
}
