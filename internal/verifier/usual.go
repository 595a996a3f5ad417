package verifier

import (
	"slices"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/stats"
)

// usualSpeed is part of each level at which a frozen candidate could slow the reference,
// as a kernel that it left running would. It times the reference with no candidate alive.
type usualSpeed struct {
	ns map[*testCase]float64 // per call, as last timed
}

// aroundSelfTest learns the reference's speed once it has passed. Windows of one call size the windows that measure it.
func (u *usualSpeed) aroundSelfTest(s *server, test func() error) error {
	const windows = 3
	if err := test(); err != nil {
		return err
	}
	u.ns = map[*testCase]float64{}
	overhead, err := s.measureOverhead(selfTestSeed)
	if err != nil {
		return err
	}
	for _, c := range s.timedCases() {
		alone := s.newTimedCase(c, overhead)
		for range 2 {
			ns, err := timeAlone(alone, selfTestSeed, windows)
			if err != nil {
				return err
			}
			u.ns[c] = ns
			alone.resize([2]float64{ns, ns})
		}
	}
	return nil
}

func (u *usualSpeed) seemsSlow(c *timedCase) bool { return referenceAtBest(c) > 1.5*u.ns[c.testCase] }

// referenceAtBest is the lower end of the interval of the reference's nanoseconds per call.
func referenceAtBest(c *timedCase) float64 {
	return stats.Estimate(c.timesWithRunner(problem.Reference)).Low
}

// recheck times the reference again, now that the candidate is dead.
func (u *usualSpeed) recheck(e *evaluation) (slowdown Slowdown, err error) {
	const windows = 5
	for _, c := range e.timed {
		ns, err := timeAlone(c, e.seed, windows)
		if err != nil {
			return Slowdown{}, err
		}
		slowdown.WithCandidate = max(slowdown.WithCandidate, referenceAtBest(c)/ns)
		slowdown.Lasting = max(slowdown.Lasting, ns/u.ns[c.testCase])
		u.ns[c.testCase] = ns
	}
	return slowdown, nil
}

// timeAlone returns the reference's median nanoseconds per call, in windows like c's.
func timeAlone(c *timedCase, seed problem.Seed, windows int) (float64, error) {
	w, err := c.server.draw(c.testCase, seed.Derive("alone", c.testCase.index), slices.Max(c.calls[:]))
	if err != nil {
		return 0, err
	}
	n := c.calls[problem.Reference]
	var perCall []float64
	for range windows {
		t, err := w.run(problem.Reference, first(n), c.server.warmUpLimit)
		if err != nil {
			return 0, err
		}
		perCall = append(perCall, c.netTime(t.billed, n))
	}
	return stats.Median(perCall), nil
}
