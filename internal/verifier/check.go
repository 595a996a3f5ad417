package verifier

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// compare checks the candidate's selected calls against the reference's first slots.
func (w *window) compare(selected calls) error {
	for i, arg := range w.args {
		for slot := 0; slot < selected.n && arg.IsOutput(); slot++ {
			got, want := w.array(Candidate, i, selected.at(slot)), w.array(Reference, i, slot)
			if at := tensor.FirstMismatch(got, want, arg.Type, w.tolerances[i]); at >= 0 {
				return w.mismatch(i, at, got, want)
			}
		}
	}
	return nil
}

func (w *window) mismatch(arg, at int, got, want []byte) *Fault {
	t := w.args[arg].Type
	failure := report.Failure{Arg: &w.args[arg].Name, Index: &at, Got: new(t.Format(got, at)), Want: new(t.Format(want, at))}
	found := "is " + *failure.Got
	if t.Size() > 1 && w.poisoned(got[at*t.Size():][:t.Size()]) {
		found = "was left unwritten"
	}
	wrong, enough := tensor.Survey(got, want, t, w.tolerances[arg])
	message := fmt.Sprintf("%s %s, want %s, in case %s; %d of %d elements differ",
		w.element(arg, at), found, *failure.Want, w.Name, wrong, len(got)/t.Size())
	if enough != nil && found != "was left unwritten" {
		message += fmt.Sprintf("; tolerance {rtol: %.3g, atol: %.3g} would have passed them", enough.Rtol, enough.Atol)
	}
	return &Fault{Side: Candidate, Reason: report.WrongOutput, Message: message, Failure: failure}
}

func (w *window) poisoned(memory []byte) bool {
	return bytes.Count(memory, []byte{w.poison}) == len(memory)
}

// element names a flat index by its coordinates, as in y[3, 17].
func (c *testCase) element(arg, index int) string {
	shape := c.Bindings[arg].Shape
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
func (w *window) checkBounds(side Side, n int) error {
	for i, arg := range w.args {
		for slot := 0; slot < n && arg.Kind != spec.Scalar; slot++ {
			if !w.poisoned(w.placed.span(w.bench.arenas[side].Data, i, slot, 1)[w.Bindings[i].Bytes:]) {
				return &Fault{Side: side, Reason: report.WrongOutput, Failure: report.Failure{Arg: &arg.Name},
					Message: fmt.Sprintf("wrote outside its arrays, just past the end of %s, in case %s", arg.Name, w.Name)}
			}
		}
	}
	return nil
}

// changedInput names an `in` array that the candidate's first call wrote to, or "".
func (w *window) changedInput() string {
	for i, arg := range w.args {
		if arg.Kind == spec.In && !bytes.Equal(w.array(Candidate, i, 0), w.input(i, 0)) {
			return arg.Name
		}
	}
	return ""
}
