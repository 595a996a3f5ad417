package verifier

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
)

// A spec's `check` is a function of the reference, and takes the place of the comparison for a call's result.
// It runs in the reference's worker, on the reference's slots. The verifier fills those with
// its own copy of the inputs, and with the bytes of the answer.

// objection is what a check says against an answer.
type objection struct {
	slot    int
	message string
}

// askCheck returns the first objection to the answers in the reference's first n slots, or nil.
func (w *window) askCheck(n int, l limit) (*objection, error) {
	_, err := w.server.drivers[problem.Reference].run(w.request(arena.Check, n), l)
	complaint, ok := errors.AsType[*Fault](err)
	if !ok || complaint.Reason != report.WrongOutput {
		return nil, err
	}
	number, message, _ := strings.Cut(complaint.Message, " ")
	slot, parseErr := strconv.Atoi(number)
	if parseErr != nil || slot < 0 || slot >= n {
		return nil, err
	}
	return &objection{slot: slot, message: strings.ToValidUTF8(message, "\uFFFD")}, nil
}

// checkCandidate has the check rule on each of the selected calls. It overwrites the reference's slots.
func (w *window) checkCandidate(selected selection) error {
	var calls []int
	for slot := range selected.n {
		calls = append(calls, selected.call(slot))
	}
	for len(calls) > 0 {
		if err := w.submit(calls); err != nil {
			return err
		}
		against, err := w.askCheck(len(calls), w.server.windowLimit.forEach(len(calls)))
		if against == nil {
			return err
		}
		own, err := w.checkOwnAnswer(calls[against.slot])
		switch {
		case err == nil && own == nil:
			return &Fault{Side: problem.Candidate, Reason: report.WrongOutput,
				Message: fmt.Sprintf("in case %s, the problem's check says: %s", w.testCase.spec.Name, against.message)}
		case w.testCase.spec.IsVariant() && (own != nil || cannotCope(err)): // the problem never asked for these inputs
			calls = calls[against.slot+1:]
		case err != nil:
			return err
		default:
			return &Fault{Side: problem.Reference, Reason: report.WrongOutput,
				Message: fmt.Sprintf("`check` rejects its own answer in case %s: %s", w.testCase.spec.Name, own.message)}
		}
	}
	return nil
}

// submit puts some calls' inputs, and the candidate's answers to them, in the reference's first slots.
func (w *window) submit(calls []int) error {
	if err := w.place(problem.Reference, pick(calls)); err != nil {
		return err
	}
	var copies []pair
	for slot, call := range calls {
		for _, arg := range w.testCase.checked {
			from, to := w.output(problem.Candidate, arg, call), w.slot(problem.Reference, arg, slot)
			if err := w.server.memory.copy(arg, to, from, w.poison); err != nil {
				return err
			}
			copies = append(copies, pair{arg: arg, got: from, want: to})
		}
	}
	if w.server.onDevice != nil {
		return w.server.onDevice.verifyCopies(copies)
	}
	return nil
}

// checkOwnAnswer has the check rule on the reference's answer to a call.
func (w *window) checkOwnAnswer(call int) (*objection, error) {
	if err := w.consult(arena.Baseline, pick([]int{call})); err != nil {
		return nil, err
	}
	return w.checkFirstSlot(call)
}

// checkFirstSlot has the check rule on what is in the reference's first slot. It
// renews the inputs there, which the reference or its check may have changed.
func (w *window) checkFirstSlot(call int) (*objection, error) {
	for _, arg := range w.testCase.inputs {
		if err := w.server.memory.copy(arg, w.slot(problem.Reference, arg, 0), w.input(arg, call), w.poison); err != nil {
			return nil, err
		}
	}
	return w.askCheck(1, w.server.warmUpLimit)
}

// passesCheck reports whether the check takes an answer in place of some of the expected outputs,
// which must be in the reference's first slot. They are lost.
func (w *window) passesCheck(answer outputs, replaced ...*argument) (bool, error) {
	for _, arg := range replaced {
		if from, to := answer(arg), w.slot(problem.Reference, arg, 0); from != to {
			if err := w.server.memory.copy(arg, to, from, w.poison); err != nil {
				return false, err
			}
		}
	}
	against, err := w.checkFirstSlot(0)
	return against == nil, err
}

// checkOwnAnswers refuses a spec whose check rejects the reference.
func (s *server) checkOwnAnswers(c *testCase) error {
	const sets = 3
	for set := range sets {
		w, err := s.draw(c, selfTestSeed.Derive(c.index, set), 1)
		if err != nil {
			return err
		}
		against, err := w.checkOwnAnswer(0)
		if err != nil {
			return err
		}
		if against != nil {
			return c.refuse("mend `check` or the reference", "`check` rejects the reference's own answer in case %s: %s", c.spec.Name, against.message)
		}
	}
	return nil
}

// checkGarbage refuses a check that always takes an answer which is nothing but one of the poisons, as a candidate
// that computes nothing would pass. With `allow_trivial` that is a warning, unless the check takes every one of them.
func (s *server) checkGarbage(c *testCase) error {
	var taken []byte
	for _, poison := range poisons {
		isTaken, err := s.alwaysTakes(c, poison)
		if err != nil {
			return err
		}
		if isTaken {
			taken = append(taken, poison)
		}
	}
	if len(taken) == 0 {
		return nil
	}
	garbage := fmt.Sprintf("whose bytes are all %#x", taken[0])
	if taken[0] == poisons[0] && slices.ContainsFunc(c.checked, func(arg *argument) bool { return arg.elementType.IsFloat() }) {
		garbage = "that is all NaN"
	}
	finding := fmt.Sprintf("`check` accepts a result %s in case %s", garbage, c.spec.Name)
	if s.problem.AllowTrivial && len(taken) < len(poisons) {
		s.warnings = append(s.warnings, finding+", so a candidate that computes nothing could pass")
		return nil
	}
	return c.refuse("make it test the result; `error > limit` is false for NaN, which an overflow gives too, so ask for `error <= limit`", "%s", finding)
}

func (s *server) alwaysTakes(c *testCase, poison byte) (bool, error) {
	for set := range s.inputSets(c) {
		w, err := s.draw(c, selfTestSeed.Derive(c.index, set), 1)
		if err != nil {
			return false, err
		}
		w.poison = poison
		if err := w.place(problem.Reference, first(1)); err != nil {
			return false, err
		}
		if against, err := w.askCheck(1, s.warmUpLimit); against != nil || err != nil {
			return false, err
		}
	}
	return true, nil
}
