package verifier

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// compare checks the candidate's selected calls against the reference's first slots,
// and counts those checked. Only a user's verifier checks fewer than all: up to limit.
func (w *window) compare(selected calls, limit int) (checked int, err error) {
	if w.bench.HasChecker {
		return w.judge(selected, limit)
	}
	for slot := range selected.n {
		if explain := w.compareCall(selected.at(slot), slot); explain != nil {
			return 0, explain()
		}
	}
	return selected.n, nil
}

// compareCall returns nil if a call of the candidate matches a slot of the reference.
func (w *window) compareCall(call, slot int) (explain func() *Fault) {
	for i, arg := range w.args {
		if !arg.IsOutput() {
			continue
		}
		got, want := w.array(problem.Candidate, i, call), w.array(problem.Reference, i, slot)
		if at := w.firstMismatch(i, got, want); at >= 0 {
			return func() *Fault { return w.mismatch(i, at, got, want) }
		}
	}
	return nil
}

// firstMismatch also takes streams, which may differ in length.
func (c *testCase) firstMismatch(arg int, got, want []byte) int {
	common := min(len(got), len(want))
	at := tensor.FirstMismatch(got[:common], want[:common], c.args[arg].Type, c.tolerances[arg])
	if at < 0 && len(got) != len(want) {
		return common
	}
	return at
}

func (w *window) mismatch(arg, at int, got, want []byte) *Fault {
	f := &Fault{Side: problem.Candidate, Reason: report.WrongOutput, Failure: report.Failure{Arg: &w.args[arg].Name, Index: &at,
		Got: new(w.format(arg, got, at)), Want: new(w.format(arg, want, at))}}
	t, found := w.args[arg].Type, "is "+*f.Failure.Got
	unwritten := t.Size() > 1 && w.poisoned(got[at*t.Size():][:t.Size()])
	if unwritten {
		found = "was left unwritten"
	}
	f.Message = fmt.Sprintf("%s %s, want %s, in case %s", w.element(arg, at), found, *f.Failure.Want, w.Name)
	if w.args[arg].Stream {
		f.Message += fmt.Sprintf("; that is on line %d, and it printed %d bytes for %d", bytes.Count(want[:at], []byte("\n"))+1, len(got), len(want))
		return f
	}
	wrong, enough := tensor.Survey(got, want, t, w.tolerances[arg])
	f.Message += fmt.Sprintf("; %d of %d elements differ", wrong, len(got)/t.Size())
	if enough != nil && !unwritten {
		f.Message += fmt.Sprintf("; tolerance {rtol: %.3g, atol: %.3g} would have passed them", enough.Rtol, enough.Atol)
	}
	return f
}

// format shows an element, or a stream from that byte on.
func (c *testCase) format(arg int, array []byte, at int) string {
	switch {
	case !c.args[arg].Stream:
		return c.args[arg].Type.Format(array, at)
	case at == len(array):
		return "its end"
	}
	return fmt.Sprintf("%q", array[at:min(len(array), at+24)])
}

func (w *window) poisoned(memory []byte) bool {
	return bytes.Count(memory, []byte{w.poison}) == len(memory)
}

// element names a flat index by its coordinates, as in y[3, 17].
func (c *testCase) element(arg, index int) string {
	shape := c.Bindings[arg].Shape
	if c.args[arg].Stream {
		return fmt.Sprintf("%s from byte %d", c.args[arg].Name, index)
	}
	if len(shape) == 0 {
		return c.args[arg].Name
	}
	coordinates := make([]string, len(shape))
	for d := len(shape) - 1; d >= 0; d-- {
		coordinates[d], index = fmt.Sprint(index%shape[d]), index/shape[d]
	}
	return c.args[arg].Name + "[" + strings.Join(coordinates, ", ") + "]"
}

// checkBounds finds writes past the end of an array. They pass here only by luck,
// and would corrupt a real caller's memory.
func (w *window) checkBounds(side problem.Side, n int) error {
	for i, arg := range w.args {
		for slot := 0; slot < n && arg.Kind != problem.Scalar && !arg.Stream; slot++ {
			if !w.poisoned(w.placed.span(w.bench.arenas[side].Data, i, slot, 1)[w.Bindings[i].Bytes:]) {
				return &Fault{Side: side, Reason: report.WrongOutput, Failure: report.Failure{Arg: &arg.Name},
					Message: fmt.Sprintf("wrote outside its arrays, just past the end of %s, in case %s", arg.Name, w.Name)}
			}
		}
	}
	return nil
}

// changedInput names an `in` array that the candidate's first call wrote to, or "".
// Staged inputs are never copied back, and torch's may be used in place.
func (w *window) changedInput() string {
	for i, arg := range w.args {
		if arg.Kind == problem.In && !(w.bench.Level == problem.Audited) && !(w.bench.Inputs >= problem.FromReference) && !bytes.Equal(w.array(problem.Candidate, i, 0), w.input(i, 0)) {
			return arg.Name
		}
	}
	return ""
}
