package spec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/problem"
)

const (
	threeCases = valid + "  - {rows: 5, cols: 7}\n  - {rows: 6, cols: 7}\nedge_cases: [{rows: 1, cols: 1}]\n"
	torchSpec  = "version: 1\nlanguage: torch\nreference: reference.c\n"
)

func TestCasesKeepsSomeTimedCasesAndEveryEdgeCase(t *testing.T) {
	whole := mustParse(t, threeCases)
	for flag, want := range map[string]string{
		"":    "0:4 1:5 2:6 3:1 ",
		"1-3": "0:4 1:5 2:6 3:1 ",
		"2":   "0:5 1:1 case 2 of 3",
		"2-3": "0:5 1:6 2:1 cases 2-3 of 3",
	} {
		s, err := whole.With("", flag)
		if err != nil {
			t.Fatal(err)
		}
		var got string
		for _, c := range s.Problem.Cases {
			got += fmt.Sprintf("%d:%s ", c.Model, c.Vars["rows"])
		}
		if got += s.Problem.Overrides.Cases; got != want {
			t.Errorf("--cases %q: got %q, want %q", flag, got, want)
		}
	}
}

func TestDeviceMovesAProblemAndSaysSo(t *testing.T) {
	onGPU := mustParse(t, torchSpec+"device: gpu\nverifier: {command: v}\n")
	s, err := onGPU.With("cpu", "")
	if err != nil {
		t.Fatal(err)
	}
	p := s.Problem
	if p.GPU || p.Level != problem.Sealed || !p.Overrides.CUDAOnCPU || !strings.Contains(strings.Join(p.Caveats(), ""), "the problem is for a GPU") {
		t.Errorf("%+v", p)
	}
	if s, err = mustParse(t, torchSpec+"verifier: {command: v}\n").With("gpu", ""); err != nil || !s.Problem.GPU || s.Problem.Level != problem.Audited {
		t.Errorf("%+v, %v", s, err)
	}
	if s, err = mustParse(t, valid).With("cpu", ""); err != nil || s.Problem.Overrides != (problem.Overrides{}) {
		t.Errorf("a device that a C spec has anyway changed it: %+v, %v", s, err)
	}
}

func TestBadOverrides(t *testing.T) {
	for _, test := range []struct{ text, device, cases, want string }{
		{threeCases, "", "0", "are numbered 1 to 3"},
		{threeCases, "", "2-4", "are numbered 1 to 3"},
		{threeCases, "", "3-2", "is an empty range"},
		{threeCases, "", "1,2", "is not FIRST[-LAST]"},
		{threeCases, "", "99999999999999999999", "is not FIRST[-LAST]"},
		{threeCases, "cuda", "", "is not a device"},
		{threeCases, "gpu", "", "runs only on a cpu"},
		{strings.Replace(valid, "language: c", "language: cuda", 1), "cpu", "", "runs only on a gpu"},
		{torchSpec + "timing: sealed\nverifier: {command: v}\n", "gpu", "", "cannot be sealed on a GPU"},
	} {
		if _, err := mustParse(t, test.text).With(test.device, test.cases); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("--device %q --cases %q: got %v, want %q", test.device, test.cases, err, test.want)
		}
	}
}
