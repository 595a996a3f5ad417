package verifier

import (
	"bytes"
	"fmt"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// compare checks the candidate's selected calls against the reference's first slots, and
// counts those checked. Only a checker checks fewer than all: it rules on up to maxRulings.
func (w *window) compare(selected selection, maxRulings int) (checked int, err error) {
	if w.server.checker != nil {
		return w.server.checker.compare(w, selected, maxRulings)
	}
	for slot := range selected.n {
		if m := w.compareSlot(selected, slot); m != nil {
			return 0, w.explain(m)
		}
	}
	return selected.n, nil
}

// mismatch is where an output first differs from what was expected.
type mismatch struct {
	arg       *argument
	index     int
	got, want []byte
}

// compareSlot compares a slot of the reference with the candidate's call on the same inputs.
func (w *window) compareSlot(selected selection, slot int) *mismatch {
	return w.testCase.firstMismatch(w.outputsOf(problem.Candidate, selected.call(slot)), w.outputsOf(problem.Reference, slot))
}

// firstMismatch returns nil if every output is within its tolerance.
func (c *testCase) firstMismatch(got, want outputs) *mismatch {
	for _, arg := range c.outputs {
		if m := arg.firstMismatch(got(arg), want(arg)); m != nil {
			return m
		}
	}
	return nil
}

// firstMismatch also takes streams, which may differ in length.
func (a *argument) firstMismatch(got, want []byte) *mismatch {
	common := min(len(got), len(want))
	index := tensor.FirstMismatch(got[:common], want[:common], a.elementType, a.tolerance)
	if index < 0 {
		if len(got) == len(want) {
			return nil
		}
		index = common
	}
	return &mismatch{arg: a, index: index, got: got, want: want}
}

// holdsPoison reports whether the element that differs is still the poison.
func (m *mismatch) holdsPoison(poison byte) bool {
	size := m.arg.elementType.Size()
	return isFilled(m.got[m.index*size:][:size], poison)
}

// explain returns the fault of a candidate with this mismatch.
func (w *window) explain(m *mismatch) *Fault {
	arg := m.arg
	got, want := arg.codec.format(m.got, m.index), arg.codec.format(m.want, m.index)
	// A single byte may equal the poison by chance.
	unwritten := arg.elementType.Size() > 1 && m.holdsPoison(w.poison)
	found := "is " + got
	if unwritten {
		found = "was left unwritten"
	}
	summary, enough := arg.codec.summarize(m.got, m.want, m.index, arg.tolerance)
	message := fmt.Sprintf("%s %s, want %s, in case %s; %s", arg.codec.locate(m.index), found, want, w.testCase.spec.Name, summary)
	if enough != nil && !unwritten {
		message += fmt.Sprintf("; tolerance {rtol: %.3g, atol: %.3g} would have passed them", enough.Rtol, enough.Atol)
	}
	return &Fault{Side: problem.Candidate, Reason: report.WrongOutput, Message: message,
		Failure: report.Failure{Arg: &arg.name, Index: &m.index, Got: &got, Want: &want}}
}

// checkBounds finds writes past the end of an array, in a side's first n slots. They
// do no harm here only by luck, and would corrupt a real caller's memory.
func (w *window) checkBounds(side problem.Side, n int) error {
	for _, arg := range w.testCase.buffers {
		placed := w.arenaSlots(side, arg)
		for slot := range n {
			if !isFilled(arg.codec.padding(placed.at(slot)), w.poison) {
				return &Fault{Side: side, Reason: report.WrongOutput, Failure: report.Failure{Arg: &arg.name},
					Message: fmt.Sprintf("wrote outside its arrays, just past the end of %s, in case %s", arg.name, w.testCase.spec.Name)}
			}
		}
	}
	return nil
}

// overwrittenInput returns an `in` array that the candidate's first call wrote to, or nil.
// It is nil too where that would not show, or is allowed.
func (w *window) overwrittenInput() *argument {
	if w.server.level.staged() || !w.server.inputs.traits().callsUseSlots {
		return nil
	}
	for _, arg := range w.testCase.inputs {
		if arg.kind == problem.In && !bytes.Equal(w.data(problem.Candidate, arg, 0), w.input(arg, 0)) {
			return arg
		}
	}
	return nil
}
