package spec

import (
	"fmt"
	"slices"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

// tolerances is those that bear on one case, besides each argument's own.
type tolerances struct {
	ofSpec, ofCase yamlfile.Node
	caseNamesArgs  bool
	inCase         map[string]yamlfile.Node // by argument
}

func readTolerances(ofSpec, ofCase yamlfile.Node, args []declared) tolerances {
	return tolerances{
		ofSpec: ofSpec, ofCase: ofCase,
		caseNamesArgs: isKeyedByArgument(ofCase.Map()), inCase: overrides(ofCase, "tolerance", args),
	}
}

// general returns the parts that name no argument.
func (t tolerances) general() problem.Tolerance {
	general := overridden(problem.Tolerance{}, t.ofSpec)
	if t.caseNamesArgs {
		return general
	}
	return overridden(general, t.ofCase)
}

// of merges the spec's, the argument's and the case's, in that order, where they apply to an output.
func (t tolerances) of(arg declared) problem.Tolerance {
	var merged problem.Tolerance
	if ofSpec := overridden(problem.Tolerance{}, t.ofSpec); ofSpec.Covers(arg.Type) {
		merged = ofSpec
	}
	merged = overridden(merged, arg.fields.Get("tolerance"))
	if n, ok := t.inCase[arg.Name]; ok && (t.caseNamesArgs || t.general().Covers(arg.Type)) {
		merged = overridden(merged, n)
	}
	return merged
}

// overridden returns t with the parts that n sets replaced.
func overridden(t problem.Tolerance, n yamlfile.Node) problem.Tolerance {
	m := n.Fields("rtol", "atol")
	if rtol := m.Get("rtol"); rtol.Present() {
		t.Rtol = new(rtol.NonNegative(0))
	}
	if atol := m.Get("atol"); atol.Present() {
		t.Atol = new(atol.NonNegative(0))
	}
	return t
}

// toleratesIntegers reports whether some integer output need not be exact.
func toleratesIntegers(p *problem.Problem) bool {
	for i, arg := range p.Args {
		isLoose := func(c problem.Case) bool { return c.Bindings[i].LetsIntegersDiffer() }
		if arg.Type.IsInteger() && slices.ContainsFunc(p.Cases, isLoose) {
			return true
		}
	}
	return false
}

// IgnoredTolerances returns a warning for each integer output that a tolerance seems to cover, and does not.
func IgnoredTolerances(p problem.Problem) (warnings []string) {
	if p.HasChecker {
		return nil
	}
	for i, arg := range p.Args {
		if !arg.IsOutput() || !arg.Type.IsInteger() || arg.Tokens {
			continue
		}
		at := slices.IndexFunc(p.Cases, func(c problem.Case) bool {
			covered := c.Tolerance.Covers(arg.Type) && !arg.Stream
			hasItsOwn := c.Bindings[i].Rtol > 0 || c.Bindings[i].Atol != nil
			return c.Tolerance != problem.Tolerance{} && !covered && !hasItsOwn
		})
		if at >= 0 {
			warnings = append(warnings, fmt.Sprintf("%s: `tolerance` does not apply to %q (%s), which must match exactly; %s",
				p.Cases[at].Where, arg.Name, arg.Type, howToTolerate(p, arg)))
		}
	}
	return warnings
}

func howToTolerate(p problem.Problem, arg problem.Arg) string {
	switch {
	case arg.Stream:
		return "add `compare: tokens` to let its numbers differ"
	case p.Inputs == problem.FromReference:
		return "write `rtol: 0` to cover integers too"
	}
	return "write `rtol: 0` to cover integers too, or give the argument its own: `tolerance: {atol: 0}` keeps it exact"
}
