package verifier

import (
	"time"

	"golang.org/x/sys/unix"
)

// clock is the verifier's only source of time.
type clock interface {
	// Now returns the time since some fixed moment. It never goes back.
	Now() time.Duration
	// Running returns how long the calling thread has had a CPU.
	Running() time.Duration
}

// monotonicClock is the host's clock. A reading allocates nothing and makes no system call.
type monotonicClock struct{ epoch time.Time }

func (c monotonicClock) Now() time.Duration { return time.Since(c.epoch) }

func (monotonicClock) Running() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used) // every Linux has this clock
	return time.Duration(used.Nano())
}

// spin waits without giving up the CPU.
func spin(c clock, d time.Duration) {
	end := c.Now() + d
	for c.Now() < end {
		continue
	}
}
