package spec_test

import (
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/language/builtin"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/spec"
)

// quantiser is a spec with an integer output and a float one. Each parameter adds keys in its place.
func quantiser(ofSpec, ofArg, ofCase string) string {
	return "version: 1\nlanguage: cuda\nreference: reference.c\nentry: k\n" + ofSpec + "\n" +
		"args: [{name: q, out: int8, shape: [n], " + ofArg + "}, {name: scale, out: float32, shape: [1]}]\n" +
		"cases: [{n: 4, " + ofCase + "}]\n"
}

func TestWhichTolerancesApplyToIntegers(t *testing.T) {
	for _, c := range []struct {
		ofSpec, ofArg, ofCase string
		rtol, atol            float64
		warns                 bool
	}{
		{},
		{ofSpec: "tolerance: {rtol: 0, atol: 1}", atol: 1},
		{ofSpec: "tolerance: {rtol: 0, atol: 0.001}", atol: 0.001},
		{ofSpec: "tolerance: {atol: 1}", warns: true},
		{ofSpec: "tolerance: {rtol: 0.1, atol: 2}", warns: true},
		{ofSpec: "tolerance: {rtol: 0.1, atol: 2}", ofArg: "tolerance: {atol: 0}"},
		{ofSpec: "tolerance: {rtol: 0.1}", ofArg: "tolerance: {atol: 1}", atol: 1},
		{ofSpec: "tolerance: {rtol: 0.1}\nverifier: {command: judge}"},
		{ofArg: "tolerance: {rtol: 0.1}", rtol: 0.1},
		{ofCase: "tolerance: {q: {atol: 3}}", atol: 3},
		{ofCase: "tolerance: {scale: {atol: 3}}"},
		{ofCase: "tolerance: {atol: 3}", warns: true},
		{ofCase: "tolerance: {rtol: 0, atol: 3}", atol: 3},
		{ofSpec: "tolerance: {rtol: 0, atol: 1}", ofCase: "tolerance: {atol: 0}"},
		{ofArg: "tolerance: {atol: 1}", ofCase: "tolerance: {rtol: 0.5, atol: 9}", atol: 1},
	} {
		p := mustParse(t, quantiser(c.ofSpec, c.ofArg, c.ofCase)).Problem
		b, atol := p.Cases[0].Bindings[0], 0.0
		if b.Atol != nil {
			atol = *b.Atol
		}
		warnings := spec.IgnoredTolerances(p)
		if b.Rtol != c.rtol || atol != c.atol || (len(warnings) == 1) != c.warns {
			t.Errorf("%+v: got rtol %g, atol %g and the warnings %q", c, b.Rtol, atol, warnings)
		}
		needsTheHost := c.rtol > 0 || c.atol >= 1 || p.HasChecker
		if (p.Level == problem.Audited) != needsTheHost {
			t.Errorf("%+v: the level is %s", c, p.Level)
		}
	}
}

func TestAToleranceForIntegersIsRefusedOnAGPUThatMustBeSealed(t *testing.T) {
	_, err := spec.Parse(specPath(t), []byte(quantiser("timing: sealed", "tolerance: {atol: 1}", "")), builtin.Languages)
	if !fault.IsUsage(err) || !strings.Contains(err.Error(), "timing: cannot be sealed on a GPU, as `tolerance` for integers") {
		t.Error(err)
	}
}

func TestAProgramsToleranceNeedsTokens(t *testing.T) {
	p := mustParse(t, program+"compare: tokens\ntolerance: {rtol: 0.5}\ncases: [{n: 1, tolerance: {atol: 2}}]").Problem
	if b := p.Cases[0].Bindings[1]; !p.Args[1].Tokens || b.Rtol != 0.5 || *b.Atol != 2 || spec.IgnoredTolerances(p) != nil {
		t.Errorf("%+v", p)
	}
	p = mustParse(t, program+"cases: [{n: 1, tolerance: {rtol: 0, atol: 2}}]").Problem
	warnings := spec.IgnoredTolerances(p)
	if p.Cases[0].Bindings[1].LetsIntegersDiffer() || len(warnings) != 1 || !strings.Contains(warnings[0], "compare: tokens") {
		t.Errorf("%+v has the warnings %q", p, warnings)
	}
}
