package sandbox

import (
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/cgroup"
)

func TestATaskIsNotChargedForTimeThatOthersTook(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		interval, own, withheld time.Duration
		wanted                  int
		want                    time.Duration
	}{
		"alone":                          {100 * ms, 100 * ms, 0, 1, 100 * ms},
		"a neighbour on its other CPU":   {100 * ms, 100 * ms, 100 * ms, 1, 100 * ms},
		"sixteen jobs on two CPUs":       {100 * ms, 12 * ms, 188 * ms, 1, 12 * ms},
		"two threads among many":         {100 * ms, 50 * ms, 150 * ms, 2, 25 * ms},
		"asleep on a busy host":          {100 * ms, 0, 200 * ms, 0, 100 * ms},
		"its own threads crowd one CPU":  {100 * ms, 100 * ms, 0, 2, 100 * ms},
		"runnable only when looked at":   {100 * ms, 1 * ms, 3 * ms, 1, 97 * ms},
		"the host's count lags":          {100 * ms, 100 * ms, -10 * ms, 1, 100 * ms},
		"kbench was stopped for an hour": {time.Hour, 0, 0, 0, longestInterval},
		"it never gets a CPU":            {100 * ms, 0, 200 * ms, 1, 100 * ms / greatestStretch},
	} {
		if got := charge(c.interval, cgroup.CPUTimes{Own: c.own, Withheld: c.withheld}, c.wanted); got != c.want {
			t.Errorf("%s: charged %s, want %s", name, got, c.want)
		}
	}
}
