package kernelbench

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/spec"
)

func specWith(t *testing.T, settings Settings, assignments ...string) (*spec.Spec, error) {
	p := Problem{Name: "level1/1_P", File: filepath.Join(t.TempDir(), "1_P.py")}
	write(t, p.File, "")
	for _, assignment := range assignments {
		if _, err := settings.Set(assignment); err != nil {
			return nil, err
		}
	}
	return p.Spec(settings)
}

func TestSetReachesTheSpec(t *testing.T) {
	s, err := specWith(t, Settings{},
		"rounds=9", "rounds=7 # the later one", "tolerance={atol: 1e-3, rtol: 1}", "tolerance.rtol=0.01", "allow_trivial=yes",
		"env.A=x=1, [y]", `env.B="a: 'b' # c"`, "env.C=größe", "env.D=|\n  two\n  lines", "env.E=010", `env.F=""`,
		"setup=pip install a,b", `cases=[{n: 2*64, s: "2*64", f: 1.0}]`, "edge_cases=- n: 1 # small\n- n: 2")
	must(t, err)
	c := s.Problem.Cases[0]
	if s.Problem.Rounds != 7 || *c.Tolerance.Rtol != 0.01 || *c.Tolerance.Atol != 1e-3 || !s.Problem.AllowTrivial || len(s.Problem.Cases) != 3 {
		t.Errorf("%+v", s.Problem)
	}
	if string(c.Vars["n"]) != "128" || string(c.Vars["s"]) != `"2*64"` || string(c.Vars["f"]) != "1.0" {
		t.Errorf("%s", c.Vars)
	}
	if !slices.Equal(s.Env, []string{"A=x=1, [y]", "B=a: 'b' # c", "C=größe", "D=two\nlines", "E=010", "F="}) || s.Setup[0][2] != "pip install a,b" {
		t.Errorf("%q, %q", s.Env, s.Setup)
	}
}

func TestBadSets(t *testing.T) {
	for assignments, phrase := range map[string]string{
		"precision":            "is not KEY=VALUE",
		"=1":                   "is not KEY=VALUE",
		"tolerance..rtol=1":    "is not KEY=VALUE",
		"rounds=":              "the value is empty",
		"rounds=~":             "rounds: has no value",
		"cases=[{n: 1":         `--set "cases=[{n: 1"`,
		"rounds=5\n---\n6":     "more than one value",
		"env={A: 1, A: 2}":     `key "A" is set twice`,
		"env={B: &x 1, A: *x}": "must be written out",
		"rounds=5;rounds.x=1":  "rounds is 5, which has no keys",
		"reference=other.py":   "each problem has its own `reference`",
		"presision=bfloat16":   `the spec's keys: unknown key "presision"`,
		"precision=int4":       `the spec's keys: precision: unknown value "int4"`,
		"tolerance.rtol=-1":    "the spec's keys: tolerance.rtol:",
		"toolchains=[missing]": "relative to the problem's folder",
		`rounds":5,"gate=each`: "unknown key",
	} {
		_, err := specWith(t, Settings{}, strings.Split(assignments, ";")...)
		expectUsage(t, err, phrase)
	}
}

// The text is hashed, so it decides what --resume reuses.
func TestTheSpecsTextDependsOnlyOnWhatIsSet(t *testing.T) {
	const plain = `{"device":"cpu","language":"torch","name":"level1/1_P","precision":"float32","reference":"1_P.py","version":1} # shrunk to 1024`
	byFlags := Settings{ShrinkTo: 1024}
	byFlags.SetText("precision", "float32")
	byFlags.SetText("device", "cpu")
	text := func(settings Settings, assignments ...string) string {
		s, err := specWith(t, settings, assignments...)
		must(t, err)
		return string(s.Text)
	}
	if a, b := text(byFlags), text(Settings{ShrinkTo: 1024}, "precision=float32", "device='cpu'"); a != plain || b != plain {
		t.Errorf("stored results would not be reused with\n%s or\n%s", a, b)
	}
	if a, b := text(Settings{}, "tolerance={rtol: 1, atol: 2}"), text(Settings{}, "tolerance.atol=2", "tolerance.rtol=1"); a != b {
		t.Errorf("%s differs from %s", a, b)
	}
}
