package spec_test

import (
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/tensor"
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
		if (p.Level == problem.Audited) != p.HasChecker {
			t.Errorf("%+v: the level is %s", c, p.Level)
		}
	}
}

func TestAProgramsToleranceNeedsTokens(t *testing.T) {
	p := mustParse(t, program+"compare: tokens\ntolerance: {rtol: 0.5}\ncases: [{n: 1, tolerance: {atol: 2}}]").Problem
	if b := p.Cases[0].Bindings[1]; !p.Args[1].Tokens || b.Rtol != 0.5 || *b.Atol != 2 || spec.IgnoredTolerances(p) != nil {
		t.Errorf("%+v", p)
	}
	p = mustParse(t, program+"cases: [{n: 1, tolerance: {rtol: 0, atol: 2}}]").Problem
	warnings := spec.IgnoredTolerances(p)
	if p.Cases[0].Bindings[1].Atol != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "compare: tokens") {
		t.Errorf("%+v has the warnings %q", p, warnings)
	}
}

func TestMatchedAndCapMergeLikeTheOtherParts(t *testing.T) {
	for _, c := range []struct {
		ofSpec, ofArg, ofCase string
		q, scale              [2]float64 // matched and cap
		warns                 bool
	}{
		{ofSpec: "tolerance: {matched: 0.9, cap: 2}", scale: [2]float64{0.9, 2}, warns: true},
		{ofSpec: "tolerance: {rtol: 0, matched: 0.9}", ofCase: "tolerance: {cap: 3}", q: [2]float64{0.9, 3}, scale: [2]float64{0.9, 3}},
		{ofSpec: "tolerance: {cap: 2}", ofArg: "tolerance: {matched: 0.5}", q: [2]float64{0.5, 0}, scale: [2]float64{0, 2}},
		{ofArg: "tolerance: {matched: 0.5, cap: 1}", ofCase: "tolerance: {q: {matched: 1}}", q: [2]float64{1, 1}},
	} {
		p := mustParse(t, quantiser(c.ofSpec, c.ofArg, c.ofCase)).Problem
		q, scale := p.Cases[0].Bindings[0].Tolerance(0), p.Cases[0].Bindings[1].Tolerance(0)
		warnings := spec.IgnoredTolerances(p)
		if [2]float64{q.Matched, q.Cap} != c.q || [2]float64{scale.Matched, scale.Cap} != c.scale || (len(warnings) == 1) != c.warns {
			t.Errorf("%+v: got %+v, %+v and the warnings %q", c, q, scale, warnings)
		}
	}
}

func TestTolerancesByType(t *testing.T) {
	for output, want := range map[string]tensor.Tolerance{
		"complex64":                                   {Rtol: 1e-4, Atol: 1e-4},
		"float8_e4m3fn":                               {Rtol: 0.125, Atol: 1e-4, OneStep: true},
		"float8_e5m2, tolerance: {atol: 2}":           {Rtol: 0.25, Atol: 2, OneStep: true},
		"float8_e5m2, tolerance: {rtol: 0.5}":         {Rtol: 0.5, Atol: 0.5},
		"bool, tolerance: {matched: 0.9}":             {Matched: 0.9},
		"float4_e2m1fn_x2, tolerance: {matched: 0.9}": {Matched: 0.9},
	} {
		b := mustParse(t, withArgs("{name: q, shape: [n], out: "+output+"}")).Problem.Cases[0].Bindings[0]
		if got := b.Tolerance(b.Rtol); got != want {
			t.Errorf("%s: got %+v, want %+v", output, got, want)
		}
	}
}

func TestBadSharesAndCapsAreRefused(t *testing.T) {
	expectUsage(t, quantiser("tolerance: {matched: 0}", "", ""), "0 is not above 0 and at most 1")
	expectUsage(t, quantiser("", "tolerance: {matched: 99}", ""), "as in 0.99")
	expectUsage(t, quantiser("", "", "tolerance: {cap: 0}"), "must be above 0")
	expectUsage(t, quantiser("", "", "tolerance: {q: {cap: -1}}"), "not a finite number")
	expectUsage(t, withArgs("{name: q, out: bool, shape: [n], tolerance: {cap: 1}}"), "does not apply to")
	expectUsage(t, program+"compare: tokens\ntolerance: {matched: 0.9}", "not to a program's output")
	expectUsage(t, program+"compare: tokens\nedge_cases: [{n: 1, tolerance: {cap: 2}}]", "not to a program's output")
}
