package verifier

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// No candidate ever sees the self-test's inputs, so they can be the same in every
// run. So then are the default tolerances, and whether a spec is refused.
var selfTestSeed Seed

// selfTest sets each case's tolerances, and refuses a spec whose verdicts would mean nothing.
func (b *bench) selfTest() error {
	b.stage = report.StageCheck
	for _, c := range b.cases {
		steps := []func(*testCase) error{b.setTolerances, b.checkAgreement}
		if c.Timed && !b.AllowTrivial {
			steps = append(steps, b.checkTrivial)
		}
		for _, step := range steps {
			if err := step(c); err != nil {
				return err
			}
		}
	}
	return nil
}

// inputSets is higher for small outputs, of which one set says little.
func (c *testCase) inputSets() int {
	for i, arg := range c.args {
		if arg.IsOutput() && c.Bindings[i].Bytes/arg.Type.Size() < 64 && c.callBytes < 1<<30 {
			return 15
		}
	}
	return 3
}

// solo runs the reference alone on one input set.
func (b *bench) solo(c *testCase, set int) (*window, error) {
	w, err := b.draw(c, selfTestSeed.derive(c.index, set), 1)
	if err != nil {
		return nil, err
	}
	timeout := b.windowLimit()
	if set == 0 {
		timeout = b.warmUpLimit()
	}
	if _, err := w.run(Reference, first(1), timeout); err != nil {
		return nil, err
	}
	if fault, ok := errors.AsType[*Fault](w.checkBounds(Reference, 1)); ok {
		return nil, c.refuse("make the shapes and the order of args match the reference's signature", "the reference %s", fault.Message)
	}
	return w, nil
}

func (c *testCase) refuse(hint, format string, args ...any) *Fault {
	return &Fault{Reason: report.SpecRefused, Hint: hint, Message: c.Where + ": " + fmt.Sprintf(format, args...)}
}

func (b *bench) setTolerances(c *testCase) error {
	magnitudes := make([]tensor.Magnitudes, len(c.args))
	for set := range c.inputSets() {
		w, err := b.solo(c, set)
		if err != nil {
			return err
		}
		for i, arg := range c.args {
			if arg.IsOutput() && arg.Type.IsFloat() {
				magnitudes[i].Add(w.array(Reference, i, 0), arg.Type)
			}
		}
	}
	for i, binding := range c.Bindings {
		c.tolerances[i] = tensor.Tolerance{Rtol: binding.Rtol, Atol: binding.Rtol * magnitudes[i].Median()}
		if binding.Atol != nil {
			c.tolerances[i].Atol = *binding.Atol
		}
	}
	return nil
}

// outputs copies the reference's answer over saved, whose memory it reuses.
func (w *window) outputs(saved [][]byte) [][]byte {
	if saved == nil {
		saved = make([][]byte, len(w.args))
	}
	for i, arg := range w.args {
		if arg.IsOutput() {
			saved[i] = append(saved[i][:0], w.array(Reference, i, 0)...)
		}
	}
	return saved
}

// checkAgreement repeats one input set under each poison, so an element that the
// reference leaves unwritten disagrees too.
func (b *bench) checkAgreement(c *testCase) error {
	var earlier [][]byte
	for range poisons {
		w, err := b.solo(c, 1)
		if err != nil {
			return err
		}
		for i, arg := range c.args {
			if earlier == nil || !arg.IsOutput() {
				continue
			}
			got := w.array(Reference, i, 0)
			at := tensor.FirstMismatch(got, earlier[i], arg.Type, c.tolerances[i])
			if at < 0 {
				continue
			}
			if w.poisoned(got[at*arg.Type.Size():][:arg.Type.Size()]) {
				return c.refuse("outputs start poisoned: write every element, or declare the array `inout`",
					"the reference does not set %s in case %s", c.element(i, at), c.Name)
			}
			return c.refuse("make it depend on its inputs alone (outputs and scratch start poisoned), or raise `tolerance`",
				"the reference disagrees with itself in case %s: on the same inputs, %s was %s and then %s",
				c.Name, c.element(i, at), arg.Type.Format(earlier[i], at), arg.Type.Format(got, at))
		}
		earlier = w.outputs(earlier)
	}
	return nil
}

// trivialAnswer is a way to fill an output without computing it.
type trivialAnswer struct {
	name   string
	passes func(w *window, want []byte, previous [][]byte) bool
}

func (c *testCase) trivialAnswers(output int) []trivialAnswer {
	t := c.args[output].Type
	matches := func(got, want []byte) bool { return tensor.FirstMismatch(got, want, t, c.tolerances[output]) < 0 }
	answers := []trivialAnswer{{"zeros", func(_ *window, want []byte, _ [][]byte) bool {
		zeros := make([]byte, 1<<16)
		for part := range slices.Chunk(want, len(zeros)) {
			if !matches(zeros[:len(part)], part) {
				return false
			}
		}
		return true
	}}}
	for i, arg := range c.args {
		if arg.IsInput() && arg.Type == t && c.Bindings[i].Bytes == c.Bindings[output].Bytes {
			answers = append(answers, trivialAnswer{"a copy of " + arg.Name, func(w *window, want []byte, _ [][]byte) bool {
				return matches(w.input(i, 0), want)
			}})
		}
	}
	return append(answers, trivialAnswer{"the previous call's answer", func(_ *window, want []byte, previous [][]byte) bool {
		return previous == nil || matches(previous[output], want)
	}})
}

// checkTrivial passes as soon as some output has defeated every trivial answer.
func (b *bench) checkTrivial(c *testCase) error {
	standing := make([][]trivialAnswer, len(c.args))
	for i, arg := range c.args {
		if arg.IsOutput() {
			standing[i] = c.trivialAnswers(i)
		}
	}
	var previous [][]byte
	for set := range c.inputSets() + 1 {
		w, err := b.solo(c, set)
		if err != nil {
			return err
		}
		for i, arg := range c.args {
			if !arg.IsOutput() {
				continue
			}
			standing[i] = slices.DeleteFunc(standing[i], func(a trivialAnswer) bool { return !a.passes(w, w.array(Reference, i, 0), previous) })
			if len(standing[i]) == 0 {
				return nil
			}
		}
		previous = w.outputs(previous)
	}
	output := slices.IndexFunc(standing, func(answers []trivialAnswer) bool { return len(answers) > 0 })
	return c.refuse("widen the inputs' `fill`, tighten `tolerance`, or set `allow_trivial: true` if that is the task",
		"a trivial answer would pass case %s: %s for %s", c.Name, standing[output][0].name, c.args[output].Name)
}
