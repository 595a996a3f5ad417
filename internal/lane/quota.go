package lane

import (
	"fmt"
	"math"
	"time"
)

// busyCPUs is how many a timing keeps busy: a worker's, and the verifier's.
func (l *lane) busyCPUs() int { return len(l.timed.Workers) + 1 }

func (l *lane) isThrottled() bool { return l.quota > 0 && l.quota < float64(l.busyCPUs()) }

// stretch lengthens a worker's timeout by as much as an enclosing quota may slow it.
func (l *lane) stretch(timeout time.Duration) time.Duration {
	if !l.isThrottled() {
		return timeout
	}
	return time.Duration(float64(timeout) * float64(l.busyCPUs()) / l.quota).Round(time.Millisecond)
}

// quotaWarning returns "" if the quota is enough.
func (l *lane) quotaWarning() string {
	if !l.isThrottled() {
		return ""
	}
	return fmt.Sprintf("the cgroup around kbench has a quota of %.3g CPUs and a timing needs %d, which adds noise; raise that quota", l.quota, l.busyCPUs())
}

// BuildsAtOnce returns how many builds suit some CPUs: one for each that an enclosing quota can keep busy.
func (p *Pool) BuildsAtOnce(cpus int) int {
	if quota := p.machine.CPUQuota(); quota > 0 {
		return min(cpus, int(math.Ceil(quota)))
	}
	return cpus
}
