package verifier

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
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

// evaluation is one candidate's turn. The labels with which it derives seeds, and the
// order of its windows, decide what a recorded seed replays.
type evaluation struct {
	server   *server
	seed     problem.Seed
	timed    []*timedCase
	warnings []string
}

// evaluate loads a candidate, checks it, times it and concludes.
func (s *server) evaluate(candidate Worker, seed problem.Seed) (*Result, error) {
	if err := s.attach(problem.Candidate, candidate); err != nil {
		return nil, err
	}
	e := &evaluation{server: s, seed: seed, warnings: slices.Clone(s.warnings)}
	s.last = e
	s.windows = 0 // so that a replay meets the same poisons
	for _, c := range s.cases {
		for _, arg := range c.outputs {
			arg.tolerance = arg.usual
		}
	}
	if err := s.constructModels(seed, problem.Reference, problem.Candidate); err != nil {
		return nil, err
	}
	if err := e.checkCases(isEdge); err != nil {
		return nil, err
	}
	if err := e.warmUp(); err != nil {
		return nil, err
	}
	if err := e.checkCases(isUsableVariant); err != nil {
		return nil, err
	}
	for _, c := range s.timedCases() {
		if err := e.warnOfBuffers(c); err != nil {
			return nil, err
		}
	}
	if err := e.measure(); err != nil {
		return nil, err
	}
	if err := e.scrutinize(); err != nil {
		return nil, err
	}
	return e.conclude(), nil
}

// scrutinize looks for what else could explain the times. Merged calls matter only to a keep or a proved gain.
func (e *evaluation) scrutinize() error {
	for _, c := range e.timed {
		if err := e.measureRunner(c); err != nil {
			return err
		}
	}
	r := e.conclude()
	claimsNothing := r.Reason.Verdict() != report.Keep && *r.Estimate.Low <= 1
	if claimsNothing || !e.server.has(guardApart) {
		return nil
	}
	for _, c := range e.timed {
		if err := e.checkApart(c); err != nil {
			return err
		}
	}
	return nil
}

func (e *evaluation) warn(warning string) {
	if !slices.Contains(e.warnings, warning) {
		e.warnings = append(e.warnings, warning)
	}
}

func isEdge(c *testCase) bool          { return !c.spec.Timed && !c.spec.IsVariant() }
func isUsableVariant(c *testCase) bool { return c.spec.IsVariant() && !c.dropped }

func (e *evaluation) checkCases(chosen func(*testCase) bool) error {
	e.server.stage = report.StageCheck
	for _, c := range e.server.cases {
		if chosen(c) {
			if err := e.checkCase(c); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkCase runs an edge case once under each poison, with several calls if it is quick. A variant will
// be in the rounds too, so it gets just the one call in which it may have to compile.
func (e *evaluation) checkCase(c *testCase) error {
	const quick, quickCalls = 2 * time.Millisecond, 8
	calls, l := 1, e.server.warmUpLimit
	for i := range poisons {
		times, _, err := e.runTrial(trial{
			testCase: c, seed: e.seed.Derive("edge", c.index, i),
			calls: [2]int{calls, calls}, leader: problem.Candidate, limit: l, rulings: calls,
		})
		if err != nil || c.spec.IsVariant() {
			return err
		}
		l = e.server.windowLimit
		if max(times[problem.Reference].billed, times[problem.Candidate].billed) < quick {
			calls = min(quickCalls, c.capacity)
		}
	}
	return nil
}

// measure runs the rounds, and runs them all again if the warm-up sized some windows wrongly.
func (e *evaluation) measure() error {
	e.server.stage = report.StageTiming
	rounds := e.chooseRounds()
	if err := e.runRounds(rounds, "round"); err != nil {
		return err
	}
	for i := range maxResizes {
		if !lengthenShortWindows(e.timed) {
			break
		}
		if err := e.runRounds(rounds, fmt.Sprint("longer", i)); err != nil {
			return err
		}
	}
	if equalizeStalled(e.timed) {
		return e.runRounds(rounds, "again")
	}
	return nil
}

// chooseRounds depends on the spec and the reference alone.
func (e *evaluation) chooseRounds() int {
	if rounds := e.server.problem.Rounds; rounds > 0 {
		return rounds
	}
	var roundNs float64
	for _, c := range e.timed {
		roundNs += c.roughNs[problem.Reference]
	}
	if time.Duration(roundNs) < slowRound {
		return defaultRounds
	}
	e.warn(fmt.Sprintf("the reference is slow, so there were only %d rounds; set `rounds` for a narrower interval", slowRounds))
	return slowRounds
}

// runRounds replaces all earlier measurements. The cases come in a new order in each
// round, and in each case, each side leads in half of the rounds.
func (e *evaluation) runRounds(rounds int, label string) error {
	random := rand.New(rand.NewChaCha8(e.seed.Derive(label, "order")))
	draws := make([][]int, len(e.timed)) // by case and round; the parity says who leads
	for i, c := range e.timed {
		draws[i] = random.Perm(roundUp(rounds, 2))
		c.rounds = nil
		c.checked = 0
	}
	leastPerRound := int(math.Ceil(leastChecked / float64(rounds)))
	for number := range rounds {
		for _, i := range random.Perm(len(e.timed)) {
			c := e.timed[i]
			affordable := c.calls[problem.Reference] + int(float64(checkBudget)/c.roughNs[problem.Reference])
			times, checked, err := e.runTrial(trial{
				testCase: c.formOf(number), seed: e.seed.Derive(label, c.testCase.index, number),
				calls: c.calls, leader: problem.Side(draws[i][number] % 2), limit: e.server.windowLimit,
				sample: max(leastPerRound, affordable), rulings: leastPerRound,
			})
			if err != nil {
				return err
			}
			c.rounds = append(c.rounds, times)
			c.checked += checked
		}
	}
	for _, c := range e.timed {
		c.steadyExtra = e.server.level.steadyExtra(c)
	}
	return nil
}
