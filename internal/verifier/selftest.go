package verifier

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// No candidate ever sees the self-test's inputs, so they can be the same in every
// run. So then are the default tolerances, and whether a spec is refused.
var selfTestSeed problem.Seed

// selfTest sets each case's tolerances, and refuses a spec whose verdicts would mean nothing.
func (b *bench) selfTest() error {
	if err := b.construct(selfTestSeed, problem.Reference); err != nil {
		return err
	}
	b.stage = report.StageCheck
	for _, c := range b.cases {
		err := b.survey(c)
		if err == nil {
			err = b.checkAgreement(c)
		}
		if f, ok := errors.AsType[*Fault](err); ok && c.IsVariant() && (f.Reason == report.WrongOutput || f.Reason == report.SpecRefused) {
			c.dropped = true
		} else if err != nil {
			return err
		}
	}
	for _, c := range b.cases {
		if c.Timed && !b.AllowTrivial {
			if err := b.checkTrivial(c); err != nil {
				return err
			}
		}
	}
	if b.Level == problem.Audited {
		return b.timeUsual()
	}
	return nil
}

// inputSets is higher for small outputs, of which one set says little.
func (b *bench) inputSets(c *testCase) int {
	for i, arg := range c.args {
		if arg.IsOutput() && !arg.Stream && c.Bindings[i].Bytes/arg.Type.Size() < 64 && callBytes(&b.Problem, c.Case) < 1<<28 {
			return 15
		}
	}
	return 3
}

// solo has the reference compute the true outputs of one input set.
func (b *bench) solo(c *testCase, set int) (*window, error) {
	w, err := b.draw(c, selfTestSeed.Derive(c.index, set), 1)
	if err != nil {
		return nil, err
	}
	timeout := b.windowLimit()
	if set == 0 {
		timeout = b.warmUpLimit()
	}
	if err := w.believe(first(1), timeout); err != nil {
		return nil, err
	}
	if fault, ok := errors.AsType[*Fault](w.checkBounds(problem.Reference, 1)); ok {
		return nil, c.refuse("make the shapes and the order of args match the reference's signature", "the reference %s", fault.Message)
	}
	return w, nil
}

func (c *testCase) refuse(hint, format string, args ...any) *Fault {
	return &Fault{Reason: report.SpecRefused, Hint: hint, Message: c.Where + ": " + fmt.Sprintf(format, args...)}
}

// survey learns how large a case's outputs are, and so its tolerances.
func (b *bench) survey(c *testCase) error {
	magnitudes := make([]tensor.Magnitudes, len(c.args))
	for set := range b.inputSets(c) {
		w, err := b.solo(c, set)
		if err != nil {
			return err
		}
		for i, arg := range c.args {
			if arg.Kind == problem.Scalar {
				continue
			}
			switch array := w.array(problem.Reference, i, 0); {
			case arg.Stream: // leave room for inputs several times as long
				c.capacity = max(1, min(c.capacity, StreamBytes/(8*len(array)+1)))
			case !arg.IsOutput() || !arg.Type.IsFloat():
			case c.IsVariant() && !tensor.AllFinite(array, arg.Type):
				return c.refuse("", "the outputs are not finite")
			default:
				magnitudes[i].Add(array, arg.Type)
			}
		}
	}
	for i, binding := range c.Bindings {
		c.tolerances[i] = tensor.Tolerance{Rtol: binding.Rtol, Atol: *cmp.Or(binding.Atol, new(binding.Rtol*magnitudes[i].Median()))}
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
			saved[i] = append(saved[i][:0], w.array(problem.Reference, i, 0)...)
		}
	}
	return saved
}

// checkAgreement repeats one input set under each poison, so an element that the
// reference leaves unwritten disagrees too. The last time, it runs as it will be timed.
func (b *bench) checkAgreement(c *testCase) error {
	var earlier [][]byte
	for turn := range poisons {
		w, err := b.solo(c, 1)
		timed := turn == len(poisons)-1 && b.Oracle
		if err == nil && timed {
			_, err = w.run(problem.Reference, first(1), b.warmUpLimit())
		}
		if err == nil && earlier != nil {
			err = w.agrees(earlier, timed)
		}
		if err != nil {
			return err
		}
		earlier = w.outputs(earlier)
	}
	return nil
}

func (w *window) agrees(earlier [][]byte, timed bool) error {
	if w.bench.HasChecker {
		ruling, err := w.rule(0, 0, func(arg int) []byte { return earlier[arg] })
		if err != nil || ruling.Correct {
			return err
		}
		return w.refuse("mend the verifier or the reference", "the spec's verifier rejects the reference's own answer in case %s: %s", w.Name, ruling.Message)
	}
	for i, arg := range w.args {
		if !arg.IsOutput() {
			continue
		}
		got := w.array(problem.Reference, i, 0)
		switch at := w.firstMismatch(i, got, earlier[i]); {
		case at < 0:
		case timed:
			return w.refuse("raise `tolerance`", "the baseline itself disagrees with the oracle: %s", w.mismatch(i, at, got, earlier[i]).Message)
		case !(w.bench.Inputs >= problem.FromReference) && w.poisoned(got[at*arg.Type.Size():][:arg.Type.Size()]):
			return w.refuse("outputs start poisoned: write every element, or declare the array `inout`",
				"the reference does not set %s in case %s", w.element(i, at), w.Name)
		default:
			return w.refuse("make it depend on its inputs alone, and its inputs on the seed alone, or raise `tolerance`",
				"the reference disagrees with itself in case %s: on the same inputs, %s was %s and then %s",
				w.Name, w.element(i, at), w.format(i, earlier[i], at), w.format(i, got, at))
		}
	}
	return nil
}

// timeUsual learns how fast the reference is while no candidate is alive.
func (b *bench) timeUsual() error {
	e := &evaluation{bench: b, seed: selfTestSeed}
	for _, c := range slices.DeleteFunc(slices.Clone(b.cases), func(c *testCase) bool { return !c.Timed }) {
		timed := &timedCase{testCase: c, calls: [2]int{1, 1}}
		for range 2 {
			var err error
			if c.usual, err = e.timeAlone(timed, 3); err != nil {
				return err
			}
			timed.calls = callsPerWindow([2]float64{c.usual, c.usual}, e.windowTarget(), c.capacity)
		}
	}
	return nil
}
