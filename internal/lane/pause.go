package lane

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// frozenFor is the silence that shows a freezer, which sends no signal. No load that a candidate can make causes one so long.
const frozenFor = 5 * time.Second

// watchForPause returns a function that ends the watch, and reports whether this process was
// stopped meanwhile, as by Ctrl-Z or `docker pause`. No task can signal it.
func watchForPause() (wasPaused func() bool) {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	ended, longestSilence := make(chan struct{}), make(chan time.Duration)
	go func() {
		var longest time.Duration
		for last, watching := time.Now(), true; watching; last = time.Now() {
			select {
			case <-time.After(time.Second):
			case <-ended:
				watching = false
			}
			longest = max(longest, time.Since(last))
		}
		longestSilence <- longest
	}()
	return func() bool {
		signal.Stop(continued) // which waits for a signal that is on its way
		close(ended)
		return <-longestSilence > frozenFor || len(continued) > 0
	}
}
