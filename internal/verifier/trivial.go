package verifier

import (
	"github.com/kbench-dev/kbench/internal/problem"
)

// trivialAnswer fills an output without computing it.
type trivialAnswer struct {
	name string
	// give answers a window's first call, or returns nil where it has no answer. The output
	// is of the window's own case, which may be a variant.
	give func(w *window, output *argument) []byte
}

// trivialAnswers lists the answers that an output should defeat. The last of them reads
// previous each time that it is asked.
func trivialAnswers(c *testCase, output *argument, zeros []byte, previous savedOutputs) []trivialAnswer {
	answers := []trivialAnswer{{
		name: output.codec.blankName(),
		give: func(_ *window, output *argument) []byte { return zeros[:output.binding.Bytes] },
	}}
	for i, input := range c.inputs {
		answers = append(answers, trivialAnswer{
			name: "a copy of " + input.name,
			give: func(w *window, output *argument) []byte {
				input := w.testCase.inputs[i]
				if input.elementType != output.elementType || input.binding.Bytes != output.binding.Bytes {
					return nil
				}
				return w.input(input, 0)
			},
		})
	}
	return append(answers, trivialAnswer{
		name: "the previous call's answer",
		give: func(w *window, output *argument) []byte {
			if len(previous) == 0 { // the first call cannot defeat it, so give the right answer
				return w.data(problem.Reference, output, 0)
			}
			return previous.get(output)
		},
	})
}

// checkTrivial passes as soon as some output has defeated every trivial answer, on
// the case's inputs or on a variant of them.
func (s *server) checkTrivial(c *testCase) error {
	zeros := make([]byte, len(s.private)) // never written, so it takes no memory
	previous := savedOutputs{}
	undefeated := make([][]trivialAnswer, len(c.outputs))
	for i, output := range c.outputs {
		undefeated[i] = trivialAnswers(c, output, zeros, previous)
	}
	for _, variant := range s.cases {
		if variant.spec.Model != c.index || variant.dropped {
			continue
		}
		for set := range s.inputSets(c) + 1 {
			w, err := s.solveSet(variant, set)
			if err != nil {
				return err
			}
			for i, output := range variant.outputs {
				undefeated[i], err = s.thoseThatPass(w, output, undefeated[i])
				if err != nil {
					return err
				}
				if len(undefeated[i]) == 0 {
					return nil
				}
			}
			previous.save(w)
		}
	}
	s.current = c
	return c.refuse("vary the inputs more, tighten the comparison, or set `allow_trivial: true` if that is the task",
		"a trivial answer would pass case %s: %s for %s", c.spec.Name, undefeated[0][0].name, c.outputs[0].name)
}

func (s *server) thoseThatPass(w *window, output *argument, answers []trivialAnswer) (passing []trivialAnswer, err error) {
	for _, answer := range answers {
		data := answer.give(w, output)
		if data == nil {
			continue
		}
		passes, err := s.wouldPass(w, output, data)
		if err != nil {
			return nil, err
		}
		if passes {
			passing = append(passing, answer)
		}
	}
	return passing, nil
}

// wouldPass reports whether data would do for one output of a window's first call, the others being right.
func (s *server) wouldPass(w *window, output *argument, data []byte) (bool, error) {
	want := w.outputsOf(problem.Reference, 0)
	if s.checker == nil {
		return output.firstMismatch(data, want(output)) == nil, nil
	}
	got := func(arg *argument) []byte {
		if arg == output {
			return data
		}
		return want(arg)
	}
	ruling, err := s.checker.rule(w, 0, got, want)
	return ruling.Correct, err
}
