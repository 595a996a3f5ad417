package verifier

import "time"

// clock is the verifier's only source of time.
type clock interface {
	// Now returns the time since some fixed moment. It never goes back.
	Now() time.Duration
}

// monotonicClock is the host's clock. A reading allocates nothing and makes no system call.
type monotonicClock struct{ epoch time.Time }

func (c monotonicClock) Now() time.Duration { return time.Since(c.epoch) }

// spin waits without giving up the CPU.
func spin(c clock, d time.Duration) {
	end := c.Now() + d
	for c.Now() < end {
		continue
	}
}
