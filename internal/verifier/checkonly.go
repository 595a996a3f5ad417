package verifier

import (
	"slices"
	"time"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
)

// These bound a case's further windows, once each of its forms has been checked.
const (
	mostFurtherChecks   = 5
	furtherChecksBudget = 150 * time.Millisecond
)

// check loads a candidate and checks it as evaluate does, on the same cases and in the same
// kind of window. It leaves out what only a measurement needs: empty windows, the warm-up, and most calls.
func (s *server) check(candidate Worker, seed problem.Seed) (*Result, error) {
	e, err := s.begin(candidate, seed)
	if err != nil {
		return nil, err
	}
	if err := e.checkCases(isEdge); err != nil {
		return nil, err
	}
	for _, c := range s.timedCases() {
		if err := e.checkTimedCase(c); err != nil {
			return nil, err
		}
		if err := e.warnOfBuffers(c); err != nil {
			return nil, err
		}
	}
	return &Result{Reason: report.Correct, Message: "passed every check, and was not timed", Warnings: e.warnings}, nil
}

// checkStep is one window of a check.
type checkStep struct {
	form  *testCase
	limit limit
}

// neededSteps runs a case once under each poison, and each of its variants twice.
// The calls in which a full run lets a candidate compile get as long here.
func (s *server) neededSteps(c *testCase) []checkStep {
	steps := []checkStep{{c, s.warmUpLimit}, {c, s.warmUpLimit}}
	for len(steps) < len(poisons) {
		steps = append(steps, checkStep{c, s.windowLimit})
	}
	for _, variant := range s.formsOf(c)[1:] {
		steps = append(steps, checkStep{variant, s.warmUpLimit}, checkStep{variant, s.windowLimit})
	}
	return steps
}

// checkTimedCase takes the needed steps, and then more until leastChecked calls were checked, while those are cheap.
func (e *evaluation) checkTimedCase(c *testCase) error {
	steps := e.server.neededSteps(c)
	needed := len(steps)
	steps = append(steps, slices.Repeat([]checkStep{{c, e.server.windowLimit}}, mostFurtherChecks)...)
	calls, mostCalls, checked := 1, min(c.capacity, leastChecked/(needed-1)+1), 0
	var further time.Duration
	for number, step := range steps {
		times, n, err := e.runTrial(trial{
			testCase: step.form, seed: e.seed.Derive("check", c.index, number),
			calls: [2]int{calls, calls}, leader: problem.Side(1 - number%2), limit: step.limit, rulings: calls,
		})
		if err != nil {
			return err
		}
		checked += n
		took := max(times[problem.Reference].billed, times[problem.Candidate].billed, time.Microsecond)
		if number+1 >= needed {
			further += took // the next one would take as long
			if checked >= leastChecked || further > furtherChecksBudget {
				break
			}
		}
		affordable := int(checkBudget * time.Duration(calls) / took)
		calls = max(1, min(affordable, mostCalls))
	}
	return nil
}
