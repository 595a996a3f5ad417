package formats

import (
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/formats/sol"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/schemas"
	"github.com/kbench-dev/kbench/test/validate"
)

// Its inputs are not in the order of the alphabet.
const gather = `{"name": "gather", "op_type": "gather", "custom_inputs_entrypoint": "",
"axes": {"n": {"type": "var"}, "half": {"type": "expr", "expression": "n / 2"}, "weight": {"type": "const", "value": 8}},
"inputs": {"x": {"shape": ["n", "weight"], "dtype": "float32"}, "at": {"shape": ["2"], "dtype": "int32"}, "by": {"shape": null, "dtype": "float32"}},
"outputs": {"y": {"shape": ["2", "weight"], "dtype": "float32"}},
"reference": "def run(x, at, by):\n    return x[at] * by\n"}`

const gatherLine = `{"uuid": "007", "axes": {"n": 4}, "inputs": {"by": {"type": "scalar", "value": 2},` +
	` "at": {"type": "safetensors", "path": "blob/at.safetensors", "tensor_key": "at"}}}`

const atHeader = `{"__metadata__": {"a": "b"}, "at": {"dtype": "I32", "shape": [2], "data_offsets": [4, 12]}}`

var atBlob = string(binary.LittleEndian.AppendUint64(nil, uint64(len(atHeader)))) + atHeader + "pad!\x03\x00\x00\x00\x01\x00\x00\x00"

type texts = map[string]string

func folderWith(t *testing.T, contents texts) string {
	t.Helper()
	dir, set := t.TempDir(), files.Set{}
	for name, text := range contents {
		set[name] = files.File{Data: []byte(text)}
	}
	if err := set.Write(dir, os.Geteuid()); err != nil {
		t.Fatal(err)
	}
	return dir
}

// gatherWith writes the problem, with some files replaced or added, and returns its definition's path.
func gatherWith(t *testing.T, changes texts) string {
	t.Helper()
	contents := texts{"suite/definition.json": gather, "suite/workload.jsonl": gatherLine, "suite/blob/at.safetensors": atBlob}
	for name, text := range changes {
		contents[filepath.Join("suite", name)] = text
	}
	return filepath.Join(folderWith(t, contents), "suite/definition.json")
}

func opened(t *testing.T, path string, o Options) Loaded {
	t.Helper()
	loaded, err := Open(path, o)
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func expectRefusal(t *testing.T, path string, o Options, phrase string) {
	t.Helper()
	if _, err := Load(path, o); !fault.IsUsage(err) || fault.Hint(err) == "" || !strings.Contains(fault.Describe(err), phrase) {
		t.Errorf("want a refusal with %q, got: %v", phrase, err)
	}
}

func expectText(t *testing.T, text []byte, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(string(text), phrase) {
			t.Errorf("%q is not in:\n%s", phrase, text)
		}
	}
}

func wrapped(name, line string) string {
	return `{"definition": "` + name + `", "solution": null, "workload": ` + line + `, "evaluation": null}` + "\n"
}

func TestADefinitionBecomesASpec(t *testing.T) {
	second := strings.NewReplacer(`"n": 4}`, `"n": 6}, "tolerance": {"max_atol": 0.5, "max_error_cap": 2, "required_match_ratio": 0.5}`,
		`"value": 2`, `"value": 2.5`).Replace(gatherLine)
	path := gatherWith(t, texts{"workload.jsonl": "\uFEFF" + gatherLine + "\r\n\r\n" + second})
	loaded := opened(t, filepath.Dir(path), Options{})
	expectText(t, loaded.Draft.Keys, "name: gather", "device: gpu", "destinations: zeroed",
		`{name: "n=4", workload: "007", "n": 4, half: 2, tolerance: {rtol: 0.01, atol: 0.01, matched: 0.99, tighten: true}}`,
		`{name: "n=6", workload: "007#2", "n": 6, half: 3, tolerance: {rtol: 0.01, atol: 0.5, matched: 0.99, cap: 2, tighten: true}}`)
	reference := loaded.Spec.ReferenceFiles
	expectText(t, reference["kbench_problem.json"].Data, `"sources":[{"rule":"plain"},{"file":"tensors/`, `{"value":2.0}`, `{"value":2.5}`)
	if name := reference.Names()[len(reference)-1]; string(reference[name].Data) != "\x03\x00\x00\x00\x01\x00\x00\x00" {
		t.Errorf("%s holds %q", name, reference[name].Data)
	}
	schema, _ := schemas.Text("spec")
	if err := validate.Against(schema, loaded.Spec.Text); err != nil {
		t.Error(err)
	}
	expectText(t, opened(t, gatherWith(t, nil), Options{}).Spec.ReferenceFiles["kbench_problem.json"].Data, `{"value":2}`)
}

func TestFlashInferBenchFindsItsFilesByName(t *testing.T) {
	solution := func(of string) string { return `{"definition": "` + of + `", "spec": {}, "sources": []}` }
	dir := folderWith(t, texts{
		"definitions/a/any.json": strings.Replace(gather, `"op_type": "gather"`, `"op_type": "moe"`, 1), "definitions/b/broken.json": "{",
		"workloads/x/all.jsonl": wrapped("other", `{}`) + wrapped("gather", gatherLine), "workloads/other.jsonl": "not JSON",
		"blob/at.safetensors": atBlob, "solutions/me/a.json": solution("gather"), "solutions/b.json": solution("other"),
	})
	path := filepath.Join(dir, "definitions/a/any.json")
	loaded := opened(t, path, Options{})
	expectText(t, loaded.Draft.Keys, "destinations: poisoned", "tolerance: {rtol: 0.01, atol: 0.01, either: true, matched: 0.95, tighten: true}")
	own := []string{filepath.Join(dir, "solutions/me/a.json")}
	for _, folder := range []string{dir, filepath.Join(dir, "definitions")} {
		listed, err := sol.List(folder)
		if err != nil || len(listed) != 2 || listed[0].Path != path || !slices.Equal(listed[0].Solutions, own) || !slices.Equal(loaded.Definition.Solutions(), own) {
			t.Errorf("%+v, %v", listed, err)
		}
	}
	expectRefusal(t, path, Options{Root: filepath.Join(dir, "definitions")}, "no workloads")

	sent := t.TempDir()
	if err := loaded.Spec.Origin.Files.Write(sent, os.Geteuid()); err != nil {
		t.Fatal(err)
	}
	again := opened(t, filepath.Join(sent, loaded.Spec.Origin.Main), Options{Root: sent}).Spec
	if string(again.Text) != string(loaded.Spec.Text) || again.ReferenceFiles.Hash() != loaded.Spec.ReferenceFiles.Hash() {
		t.Errorf("a server would read another spec:\n%s", again.Text)
	}
}

func TestAnExportedSpecIsTheSame(t *testing.T) {
	o := Options{Device: "cpu", Cases: "2"}
	loaded := opened(t, "../../examples/sol-execbench", o)
	exported, err := loaded.Draft.Under(loaded.Spec, o.Cases)
	if err != nil {
		t.Fatal(err)
	}
	text, _ := exported.Text()
	s := opened(t, folderWith(t, texts{spec.FileName: string(text)}), Options{}).Spec
	if s.Problem.GPU || len(s.Problem.Cases) != 1 || s.Problem.Cases[0].Name != "rows=128" || s.ReferenceFiles.Hash() != loaded.Spec.ReferenceFiles.Hash() {
		t.Errorf("%s", text)
	}
}

func TestASpecInJSONIsStillASpec(t *testing.T) {
	path := filepath.Join(folderWith(t, texts{"r.py": "", "spec.json": `{"version": 1, "language": "torch", "reference": "r.py"}`}), "spec.json")
	if opened(t, path, Options{}).Draft != nil {
		t.Error("it was taken for a definition")
	}
	expectRefusal(t, path, Options{Workloads: "w.jsonl"}, "--workloads applies only")
}

func TestFaultsInASuitesFilesAreNamed(t *testing.T) {
	for file, cases := range map[string][][3]string{
		"definition.json": {
			{`"outputs"`, `outputs`, "invalid JSON on line 4"},
			{`"name": "gather"`, `"name": 3`, "name: expected a string, found number"},
			{`"outputs"`, `"results"`, `"outputs" is missing`},
			{`"int32"`, `"int3"`, `inputs.at: the dtype "int3"`},
			{`["n", "weight"]`, `["m"]`, `inputs.x: "m" in its shape is not an axis`},
			{`"at":`, `"x":`, `the name "x" is used twice`},
			{`n / 2`, `n / 3`, "not a whole number"},
			{`n / 2`, `n - 5`, `the axis "half" is -1`},
			{`def run`, `def go`, "does not define run"},
			{`"op_type": "gather"`, `"op_type": "sampling"`, "cannot judge sampling"},
			{`"x": {`, `"norm_weight": {`, "inputs are all fixed"},
			{`"value": 8`, `"value": 9000000000000`, `"x" is larger than the limit`},
			{gather, `{"sources": []}`, "this is a solution"},
		},
		"workload.jsonl": {
			{`{"n": 4}`, `{}`, `workload.jsonl:1: the axis "n" has no value`},
			{`{"n": 4}`, `{"n": 4, "weight": 9}`, "the definition makes it 8"},
			{`{"n": 4}`, `{"n": 4.5}`, "expected a whole number"},
			{`"by":`, `"bye":`, `no input "bye"`},
			{`"value": 2`, `"value": "2"`, "inputs.by: a scalar's value"},
			{`"scalar"`, `"custom"`, "no custom_inputs_entrypoint"},
			{`"axes"`, `"tolerance": {"required_matched_ratio": 99}, "axes"`, "99 is not above 0 and at most 1"},
			{`blob/`, `../`, "leaves the suite's folder"},
			{`blob/`, `/`, "leaves the suite's folder"},
			{`blob/at`, `blob/absent`, "FLASHINFER_TRACE_DIR"},
			{`"tensor_key": "at"`, `"tensor_key": "to"`, `no tensor "to"`},
			{gatherLine, "", "no workloads"},
			{gatherLine, "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
		},
		"blob/at.safetensors": {
			{atBlob, "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
			{atBlob, strings.Repeat("\xff", 20), "not a safetensors file"},
			{`I32`, `F32`, "the definition says int32"},
			{`[2]`, `[3]`, "the axes give [2]"},
			{`[4, 12]`, `[8, 16]`, "cut short"},
		},
	} {
		sound := texts{"definition.json": gather, "workload.jsonl": gatherLine, "blob/at.safetensors": atBlob}[file]
		for _, c := range cases {
			changes := texts{file: strings.Replace(sound, c[0], c[1], 1), "../at.safetensors": atBlob}
			expectRefusal(t, gatherWith(t, changes), Options{}, c[2])
		}
	}
}

func TestABlobIsFoundOnlyWhereItMayBe(t *testing.T) {
	naming := func(blob string) texts {
		return texts{"workload.jsonl": strings.Replace(gatherLine, "blob/at.safetensors", blob, 1), "../outside/only": atBlob}
	}
	linked := func(blob, target string) string {
		path := gatherWith(t, naming(blob))
		if err := os.Symlink(target, filepath.Join(filepath.Dir(path), "link")); err != nil {
			t.Fatal(err)
		}
		return path
	}
	opened(t, linked("link", "blob/at.safetensors"), Options{})
	opened(t, gatherWith(t, naming("data/set/blob/at.safetensors")), Options{})
	expectRefusal(t, linked("link", "../outside/only"), Options{}, "through a link")
	expectRefusal(t, linked("link/only", "../outside"), Options{}, "through a link")

	path := gatherWith(t, naming("pipe"))
	if err := syscall.Mkfifo(filepath.Join(filepath.Dir(path), "pipe"), 0o644); err != nil {
		t.Fatal(err)
	}
	expectRefusal(t, path, Options{}, "not a regular file")

	path = gatherWith(t, naming("only"))
	t.Setenv("FLASHINFER_TRACE_DIR", filepath.Join(path, "../../outside"))
	opened(t, path, Options{})
	expectRefusal(t, path, Options{Root: filepath.Dir(path)}, "is not in")
}

func TestOnlyTheChosenWorkloadsNeedTheirBlobs(t *testing.T) {
	path := gatherWith(t, texts{"mine.jsonl": strings.Replace(gatherLine, "blob/at", "absent", 1) + "\n" + gatherLine})
	o := Options{Workloads: filepath.Join(path, "../mine.jsonl")}
	expectRefusal(t, path, o, "mine.jsonl:1: inputs.at")
	o.Cases = "2"
	if sent := slices.Sorted(maps.Keys(opened(t, path, o).Spec.Origin.Files)); len(sent) != 3 {
		t.Errorf("a server would get %q", sent)
	}
}
