package verifier

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/report"
)

// A suite gives one tolerance to all its problems, and for some that is wider than the answers themselves.

// tightenings are tried in turn, each on top of the last.
var tightenings = []struct {
	outcome string
	apply   func(*argument)
}{
	{"atol is lowered to rtol times the output's median magnitude", func(arg *argument) {
		rtol := cmp.Or(arg.usual.Rtol, arg.elementType.DefaultRtol())
		arg.usual.Atol = min(arg.usual.Atol, rtol*arg.magnitude)
	}},
	{"atol is lowered to rtol times the output's median magnitude, and every element must pass", func(arg *argument) {
		arg.usual.Matched = 0
	}},
}

// checkTrivialOrTighten is checkTrivial, except that it narrows a tolerance that allows it until no trivial answer passes.
func (s *server) checkTrivialOrTighten(c *testCase) error {
	err := s.checkTrivial(c)
	refusal, _ := errors.AsType[*Fault](err)
	mayTighten := func(arg *argument) bool { return arg.binding.Tighten && arg.elementType.IsFloat() }
	if !isRefusal(err) || !slices.ContainsFunc(c.outputs, mayTighten) {
		return err
	}
	for _, tightening := range tightenings {
		for _, form := range s.formsOf(c) {
			for _, arg := range form.outputs {
				if mayTighten(arg) {
					tightening.apply(arg)
					arg.tolerance = arg.usual
				}
			}
		}
		if err = s.checkTrivial(c); isRefusal(err) {
			continue
		}
		ending := "; in such cases " + tightening.outcome
		if !slices.ContainsFunc(s.warnings, func(warning string) bool { return strings.HasSuffix(warning, ending) }) {
			s.warnings = append(s.warnings, "under the tolerance as written, "+strings.TrimPrefix(refusal.Message, c.spec.Where+": ")+ending)
		}
		break
	}
	return err
}

func isRefusal(err error) bool {
	f, ok := errors.AsType[*Fault](err)
	return ok && f.Reason == report.SpecRefused
}
