package python

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/spec"
)

// parse reads a spec whose own keys start on line 4.
func parse(t *testing.T, keys string) (*spec.Spec, error) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "reference.py"), []byte("pass"), 0o644); err != nil {
		t.Fatal(err)
	}
	return spec.Parse(filepath.Join(dir, spec.FileName), []byte("version: 1\nlanguage: torch\nreference: reference.py\n"+keys), spec.Languages{Torch{}})
}

const (
	withInputs = "entry: run\ninputs: make\n"
	withArgs   = "entry: run\ncases: [{n: 4}]\nargs: [{name: x, in: float32, shape: [n]}"
	andOut     = ", {name: y, out: float32, shape: [n], tolerance: {atol: 0.5}}"
)

func TestFaultsInAFunctionsKeys(t *testing.T) {
	for keys, want := range map[string]string{
		"entry: run":            `:4: entry: nothing says what run is called with.*inputs: make_inputs.*args`,
		"inputs: make":          `:4: inputs: .*has no .entry`,
		"args: []":              `:4: args: .*has no .entry`,
		"destinations: zeroed":  `:4: destinations: .*has no .entry`,
		"backward: sometimes":   `:4: backward: .*not a boolean`,
		"entry: a.b\ninputs: f": `:4: entry: "a.b" is not an identifier`,
		"entry: [a]\ninputs: f": `:4: entry: expected a single value`,
		"entry: f\ninputs: f":   `:5: inputs: "f" is the entry`,
		"entry: f\ninputs: [x]": `:5: inputs: expected a single value`,
		"entry: f\nargs: []":    `:5: args: there is no argument`,

		"entry: {reference: a}\ninputs: f":                  `:4: entry: missing key "candidate"`,
		"entry: {reference: a, candidat: b}\ninputs: f":     `:4: entry: unknown key "candidat".*"candidate"`,
		withInputs + "args: []":                             `:6: args: .inputs. already says`,
		withInputs + "mode: eval":                           `:6: mode: applies to a module`,
		withInputs + "weights: initial":                     `:6: weights: applies to a module`,
		withInputs + "destinations: true":                   `:6: destinations: unknown value "true".*zeroed`,
		withInputs + "destinations: zeroed\nbackward: true": `:6: destinations: cannot be used with .backward`,
		withInputs + "cases: [{fill: {normal: [0, 1]}}]":    `:6: .*fill: only a spec with .args`,
		withArgs + "]\nprecision: float16":                  `:7: precision: would cast the types that .args. declares`,
		withArgs + "]\ndestinations: zeroed":                `:7: destinations: .*there are none`,
		withArgs + andOut + "]\nbackward: true":             `:7: backward: .*"y" is .out`,
		"entry: f\nargs: [{name: k, scalar: int8}]":         `missing key "cases"`,
	} {
		_, err := parse(t, keys)
		if !fault.IsUsage(err) || fault.Hint(err) == "" || !regexp.MustCompile(want).MatchString(fault.Describe(err)) {
			t.Errorf("%q: want %s, got %v; %s", keys, want, err, fault.Hint(err))
		}
	}
}

func TestOnlyAModuleIsCastByDefault(t *testing.T) {
	for keys, want := range map[string]string{"": "float32", withInputs: asGiven, withInputs + "precision: bf16": "bfloat16"} {
		s, err := parse(t, keys)
		if err != nil {
			t.Fatal(err)
		}
		if got := s.Language.(Torch).precision; got != want {
			t.Errorf("%q: the precision is %s, want %s", keys, got, want)
		}
	}
}

func TestOutputsKeepTheirDeclaredTolerances(t *testing.T) {
	s, err := parse(t, withArgs+andOut+", {name: z, inout: float32, shape: [n], tolerance: {atol: 2}}]")
	if err != nil {
		t.Fatal(err)
	}
	p, err := resolve(s.Problem, json.RawMessage(`{
		"Args": [
			{"Name": "z", "Kind": "in", "Type": "float32"}, {"Name": "y", "Kind": "out", "Type": "float32"},
			{"Name": "z_after_call", "Kind": "out", "Type": "float32"}, {"Name": "x_after_call", "Kind": "out", "Type": "float32"},
			{"Name": "x.grad", "Kind": "out", "Type": "float32"}
		],
		"Cases": [{"Shapes": [[4], [4], [4], [4], [4]], "Noise": {"x.grad": 0.25}}]}`))
	if err != nil {
		t.Fatal(err)
	}
	const unset = -1
	for i, want := range []float64{unset, 0.5, 2, unset, 0.25} {
		if b := p.Cases[0].Bindings[i]; b.Tolerance(unset).Atol != want || b.Bytes != 16 {
			t.Errorf("%s has atol %g and %d bytes, want %g and 16", p.Args[i].Name, b.Tolerance(unset).Atol, b.Bytes, want)
		}
	}
}
