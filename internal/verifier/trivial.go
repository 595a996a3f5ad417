package verifier

import (
	"cmp"
	"slices"

	"github.com/kbench-dev/kbench/internal/problem"
)

// trivialAnswer fills an output without computing it. It returns nil where it has no answer.
type trivialAnswer struct {
	name string
	give func(w *window, output int, previous [][]byte) []byte
}

func (c *testCase) trivialAnswers(zeros []byte) []trivialAnswer {
	answers := []trivialAnswer{{"zeros", func(w *window, output int, _ [][]byte) []byte { return zeros[:w.Bindings[output].Bytes] }}}
	if c.args[0].Stream {
		answers[0].name = "nothing"
	}
	for i, arg := range c.args {
		if arg.IsInput() {
			answers = append(answers, trivialAnswer{"a copy of " + arg.Name, func(w *window, output int, _ [][]byte) []byte {
				if arg.Type != w.args[output].Type || w.Bindings[i].Bytes != w.Bindings[output].Bytes {
					return nil
				}
				return w.input(i, 0)
			}})
		}
	}
	return append(answers, trivialAnswer{"the previous call's answer", func(w *window, output int, previous [][]byte) []byte {
		if previous == nil {
			return w.array(problem.Reference, output, 0) // it cannot fail yet
		}
		return previous[output]
	}})
}

// passes reports whether an answer would do for one output, the others being right.
func (w *window) passes(output int, answer []byte) (bool, error) {
	if answer == nil || !w.bench.HasChecker {
		return answer != nil && w.firstMismatch(output, answer, w.array(problem.Reference, output, 0)) < 0, nil
	}
	ruling, err := w.rule(0, 0, func(arg int) []byte {
		if arg == output {
			return answer
		}
		return w.array(problem.Reference, arg, 0)
	})
	return ruling.Correct, err
}

// checkTrivial passes as soon as some output has defeated every trivial answer, on
// the case's inputs or on a variant of them.
func (b *bench) checkTrivial(c *testCase) error {
	zeros := make([]byte, len(b.inputs)) // never written, so it takes no memory
	standing := make([][]trivialAnswer, len(c.args))
	for i, arg := range c.args {
		if arg.IsOutput() {
			standing[i] = c.trivialAnswers(zeros)
		}
	}
	var previous [][]byte
	for _, variant := range b.cases {
		for set := 0; variant.Model == c.index && !variant.dropped && set <= b.inputSets(c); set++ {
			w, err := b.solo(variant, set)
			for i := 0; i < len(standing) && err == nil; i++ {
				standing[i] = slices.DeleteFunc(standing[i], func(a trivialAnswer) bool {
					passes, ruleErr := w.passes(i, a.give(w, i, previous))
					err = cmp.Or(err, ruleErr)
					return !passes
				})
				if c.args[i].IsOutput() && len(standing[i]) == 0 {
					return err
				}
			}
			if err != nil {
				return err
			}
			previous = w.outputs(previous)
		}
	}
	b.current = c
	output := slices.IndexFunc(standing, func(answers []trivialAnswer) bool { return len(answers) > 0 })
	return c.refuse("vary the inputs more, tighten the comparison, or set `allow_trivial: true` if that is the task",
		"a trivial answer would pass case %s: %s for %s", c.Name, standing[output][0].name, c.args[output].Name)
}
