package sandbox

import (
	"context"
	"time"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/problem"
)

const (
	// chargeEvery is how often a task is charged for its time.
	chargeEvery = 100 * time.Millisecond
	// longestInterval is the most that is charged at once. After a longer one, kbench itself
	// was stopped, and the task may have spent it waiting for its output to be read.
	longestInterval = 3 * chargeEvery
	// greatestStretch bounds how much longer than its timeout a task can last.
	greatestStretch = 1000
)

// awaitWithin waits for the task to end, and kills it once it has been charged for timeout. It fails only if ctx does.
func (t *Task) awaitWithin(ctx context.Context, timeout time.Duration) error {
	cpus := t.spec.CPUs
	since, before := time.Now(), t.group.CPUTimes(cpus)
	for left := timeout; left > 0; {
		select {
		case <-t.done:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(chargeEvery, max(left, chargeEvery/10))):
		}
		now, after := time.Now(), t.group.CPUTimes(cpus)
		spent := cgroup.CPUTimes{Own: after.Own - before.Own, Withheld: after.Withheld - before.Withheld}
		left -= charge(now.Sub(since), spent, t.group.Runnable(len(cpus)))
		since, before = now, after
	}
	if !t.Ended() {
		t.exceed(problem.LimitTimeout)
	}
	return nil
}

// charge returns how much of an interval counts against a task that wanted some CPUs. It is let off
// what it did not get of them, but never more than went to others. So neither sleeping nor
// crowding its own CPUs wins it any time.
func charge(interval time.Duration, spent cgroup.CPUTimes, wanted int) time.Duration {
	counted := interval
	if wanted > 0 {
		cpus := time.Duration(wanted)
		counted -= max(min(interval*cpus-spent.Own, spent.Withheld), 0) / cpus
	}
	return min(max(counted, interval/greatestStretch), longestInterval)
}
