package verifier

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/stats"
)

const (
	defaultRounds = 15
	// Unless the spec sets rounds, a reference this slow per round gets fewer.
	slowRound  = 2 * time.Second
	slowRounds = 7

	// When the candidate makes more calls than the reference, the reference spends
	// this long on the rest after each window, or longer to reach leastChecked in all.
	checkBudget  = 40 * time.Millisecond
	leastChecked = 100
)

// evaluation is one candidate's turn.
type evaluation struct {
	*bench
	seed     problem.Seed
	overhead time.Duration
	warnings []string
	timed    []*timedCase
}

// timedCase gathers one case's measurements.
type timedCase struct {
	*testCase
	perCall [2]float64 // estimates in nanoseconds, by side
	calls   [2]int     // in a window, by side
	times   [][2]timing
	extra   time.Duration // billed on top of each of the candidate's windows
	checked int
}

func (b *bench) evaluate(seed problem.Seed) (*Result, error) {
	e := &evaluation{bench: b, seed: seed}
	b.poisons, b.last = 0, e
	if err := b.construct(seed, problem.Reference, problem.Candidate); err != nil {
		return nil, err
	}
	for _, c := range b.cases {
		if c.Timed {
			e.timed = append(e.timed, &timedCase{testCase: c})
		} else if !c.IsVariant() {
			if err := e.checkEdge(c); err != nil {
				return nil, err
			}
		}
	}
	timed := e.timed
	b.stage = report.StageWarmUp
	if err := e.measureOverhead(timed[0].testCase); err != nil {
		return nil, err
	}
	for _, c := range timed {
		if err := e.calibrate(c); err != nil {
			return nil, err
		}
	}
	for _, c := range b.cases {
		if c.IsVariant() && !c.dropped {
			if err := e.checkEdge(c); err != nil {
				return nil, err
			}
		}
	}
	b.stage = report.StageTiming
	rounds := e.rounds(timed)
	if err := e.time(timed, rounds, "round"); err != nil {
		return nil, err
	}
	for i := 0; i < maxResizes && e.lengthen(timed); i++ {
		if err := e.time(timed, rounds, fmt.Sprint("longer", i)); err != nil {
			return nil, err
		}
	}
	// A candidate that stalls its warm-up gets short windows, which may suit the
	// caches better. If it then turns out not to be slow, it is timed like the reference.
	if unequal := slices.DeleteFunc(slices.Clone(timed), func(c *timedCase) bool { return !c.stalled(e.overhead) }); len(unequal) > 0 {
		for _, c := range unequal {
			c.calls[problem.Candidate] = c.calls[problem.Reference]
		}
		if err := e.time(timed, rounds, "again"); err != nil {
			return nil, err
		}
	}
	return e.judge(timed), nil
}

// checkEdge runs an edge case once under each poison.
func (e *evaluation) checkEdge(c *testCase) error {
	e.stage = report.StageCheck
	n, timeout := 1, e.warmUpLimit()
	for i := range poisons {
		times, _, err := e.pair(c, e.seed.Derive("edge", c.index, i), [2]int{n, n}, problem.Candidate, timeout, n, 0)
		if err != nil {
			return err
		}
		if timeout = e.windowLimit(); max(times[problem.Reference].billed, times[problem.Candidate].billed) < 2*time.Millisecond {
			n = min(8, c.capacity)
		}
	}
	return nil
}

// pair runs both sides on one window of fresh inputs, and checks the candidate's
// calls. Those that the reference did not make are checked off the clock, up to a
// total of want. A user's verifier rules on no more than least.
func (e *evaluation) pair(c *testCase, seed problem.Seed, n [2]int, leader problem.Side, timeout limit, least, want int) (times [2]timing, checked int, err error) {
	w, err := e.draw(c, seed, max(n[problem.Reference], n[problem.Candidate]))
	if err != nil {
		return times, 0, err
	}
	selected := [2]calls{first(n[problem.Reference]), first(n[problem.Candidate])}
	shared, rest := first(n[problem.Candidate]), calls{}
	if n[problem.Candidate] > n[problem.Reference] {
		// The candidate cannot learn which of its calls these are.
		order := w.random.Perm(n[problem.Candidate])[:min(max(want, n[problem.Reference]), n[problem.Candidate])]
		shared, rest = pick(order[:n[problem.Reference]]), pick(order[n[problem.Reference]:])
		selected[problem.Reference] = shared
	}
	for _, side := range []problem.Side{leader, 1 - leader} {
		if times[side], err = w.run(side, selected[side], timeout); err != nil {
			return times, 0, err
		}
	}
	for i, part := range []calls{shared, rest} {
		if part.n > 0 && (i > 0 || e.Oracle) {
			err = w.believe(part, timeout)
		}
		if err != nil {
			return times, 0, err
		}
		more, err := w.compare(part, max(least-checked, 1))
		if checked += more; err != nil {
			return times, 0, err
		}
	}
	if e.stage != report.StageTiming {
		if name := w.changedInput(); name != "" {
			e.warn("it overwrites its input %s, which a real caller may still need", name)
		}
	}
	return times, checked, w.checkBounds(problem.Candidate, n[problem.Candidate])
}

func (e *evaluation) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(e.warnings, warning) {
		e.warnings = append(e.warnings, warning)
	}
}

// measureOverhead times empty windows on the reference, whose runner can be trusted.
func (e *evaluation) measureOverhead(c *testCase) error {
	w := e.newWindow(c, e.seed.Derive("overhead"), 1)
	var samples []float64
	for range 15 {
		// Before a real window the worker's CPU has been idle, and takes longer to wake.
		for start := e.machine.clock.Now(); e.machine.clock.Now()-start < 300*time.Microsecond; {
			continue
		}
		t, err := w.run(problem.Reference, first(0), e.warmUpLimit())
		if err != nil {
			return err
		}
		samples = append(samples, float64(t.billed))
	}
	e.overhead = time.Duration(stats.Median(samples))
	return nil
}

// rounds depends on the spec and the reference alone.
func (e *evaluation) rounds(timed []*timedCase) int {
	if e.Rounds > 0 {
		return e.Rounds
	}
	var round float64
	for _, c := range timed {
		round += c.perCall[problem.Reference]
	}
	if time.Duration(round) < slowRound {
		return defaultRounds
	}
	e.warn("the reference is slow, so there were only %d rounds; set `rounds` for a narrower interval", slowRounds)
	return slowRounds
}

// time runs the rounds. In each case, each side leads in half of them.
func (e *evaluation) time(timed []*timedCase, rounds int, label string) error {
	random := rand.New(rand.NewChaCha8(e.seed.Derive(label, "order")))
	leaders := make([][]int, len(timed))
	for i, c := range timed {
		leaders[i], c.times, c.checked = random.Perm(roundUp(rounds, 2)), nil, 0
	}
	for round := range rounds {
		for _, i := range random.Perm(len(timed)) {
			c := timed[i]
			least := int(math.Ceil(leastChecked / float64(rounds)))
			want := max(least, c.calls[problem.Reference]+int(float64(checkBudget)/c.perCall[problem.Reference]))
			times, checked, err := e.pair(c.testCase, e.seed.Derive(label, c.index, round), c.calls, problem.Side(leaders[i][round]%2), e.windowLimit(), least, want)
			if err != nil {
				return err
			}
			c.times, c.checked = append(c.times, times), c.checked+checked
		}
	}
	for _, c := range timed {
		c.extra = excess(c.times)
	}
	return nil
}
