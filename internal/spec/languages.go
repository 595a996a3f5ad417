package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/tensor"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

var commonKeys = []string{"version", "language", "reference", "cases", "edge_cases", "name", "device", "candidates", "source",
	"min_speedup", "gate", "rounds", "window_data", "allow_trivial", "build", "image", "toolchains", "env", "setup", "policy", "limits", "timing", "verifier"}

var nativeKeys = []string{"entry", "args", "prepare", "tolerance"}

var languageKeys = map[string][]string{
	C: nativeKeys, CPP: nativeKeys, CUDA: nativeKeys,
	PyTorch:  {"precision", "baseline", "oracle", "tolerance"},
	Programs: {"run", "generate"},
}

// fieldsFor tells a key of another language from a misspelt one.
func fieldsFor(root yamlfile.Node, language string) yamlfile.Map {
	for _, key := range root.Map().Keys {
		owners := slices.DeleteFunc(slices.Sorted(maps.Keys(languageKeys)), func(l string) bool { return !slices.Contains(languageKeys[l], key) })
		if len(owners) > 0 && !slices.Contains(owners, language) {
			root.Map().Get(key).Failf("remove it; it is for "+strings.Join(owners, ", "), "does not apply to `language: %s`", language)
		}
	}
	return root.Fields(slices.Concat(commonKeys, languageKeys[language])...)
}

// defaultSource lets a program's candidates be named like its reference.
func defaultSource(m yamlfile.Map, language string) string {
	if language != Programs {
		return "kernel." + map[string]string{C: "c", CPP: "cpp", CUDA: "cu", PyTorch: "py"}[language]
	}
	if reference := m.Get("reference"); !reference.IsMap() && filepath.Ext(reference.Text("")) != "" {
		return filepath.Base(reference.Text(""))
	}
	return m.Need("source", "main.go").Text("main")
}

func (s *Spec) parseLanguage(m yamlfile.Map) {
	var declarations []declared
	switch s.Language {
	case PyTorch:
		s.parseTorch(m)
	case Programs:
		s.parseProgram(m)
	default:
		s.Entry = parseIdentifier(m.Need("entry", "softmax"))
		if s.Prepare != "" {
			s.Problem.Inputs = problem.Prepared
		}
		declarations = parseArgs(m.Need("args", "[{name: y, out: float32, shape: [n]}]"))
		for _, d := range declarations {
			s.Problem.Args = append(s.Problem.Args, d.Arg)
		}
	}
	s.Problem.Cases = parseCases(m, declarations)
	for i := 0; s.Language == Programs && i < len(s.Problem.Cases); i++ {
		s.Problem.Cases[i].Bindings = make([]problem.Binding, len(s.Problem.Args))
	}
}

func (s *Spec) parseProgram(m yamlfile.Map) {
	p := &s.Program
	s.Problem.Inputs = problem.FromCommand
	s.Problem.Args = []problem.Arg{{Name: "stdin", Kind: problem.In, Type: tensor.Uint8, Stream: true}, {Name: "stdout", Kind: problem.Out, Type: tensor.Uint8, Stream: true}}
	p.Run, p.Generate = parseCommand(m.Need("run", "[./main]")), parseCommand(m.Need("generate", "[python3, gen.py]"))
	if p.ReferenceRun == nil {
		p.ReferenceRun = p.Run
	}
	// The reference stands in for a candidate, unless its commands call it by its own name.
	p.ReferenceSource = s.Source
	if name := filepath.Base(s.Reference); strings.Contains(strings.Join(slices.Concat(p.ReferenceRun, s.ReferenceBuild.Command), " "), name) ||
		filepath.Ext(name) != filepath.Ext(s.Source) {
		p.ReferenceSource = name
	}
	if len(s.Build.Flags) > 0 || s.Build.Arch != "" {
		m.Get("build").Failf("put them in build.command", "a program has no default compiler call for flags or arch to extend")
	}
}

func (s *Spec) parseTorch(m yamlfile.Map) {
	aliases := map[string]string{"fp64": "float64", "fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
	precision, known := aliases[m.Get("precision").Text("")]
	if !known {
		precision = m.Get("precision").OneOf("float32", "float32", "float16", "bfloat16", "float64")
	}
	s.Torch = Torch{
		Precision: precision,
		Oracle:    m.Get("oracle").OneOf(map[bool]string{true: "float64", false: "float32"}[precision == "float64"], "float32", "float64"),
		Compile:   m.Get("baseline").OneOf("eager", "eager", "compile") == "compile",
	}
	s.Problem.Inputs, s.Problem.Oracle = problem.FromReference, s.Torch.Compile || s.Torch.Oracle != precision
	if len(s.Build.Command) > 0 || len(s.Build.Flags) > 0 {
		m.Get("build").Failf("pass flags to load_inline in the candidate", "torch takes only build.arch and build.include")
	}
}

// Signature is what the build of a torch reference found out about it.
type Signature struct {
	Args  []problem.Arg
	Cases []struct {
		Name       string // of a variant
		Model      int
		StateBytes int
		Shapes     [][]int
	}
}

// Bind completes a torch spec from its reference's signature, which lists the
// spec's cases in order and then their variants.
func (s *Spec) Bind(text []byte) error {
	var signature Signature
	if err := json.Unmarshal(text, &signature); err != nil {
		return err
	}
	if len(signature.Args) > MaxArgs {
		return fmt.Errorf("%d inputs and outputs are more than the limit of %d", len(signature.Args), MaxArgs)
	}
	var cases []problem.Case
	for i, found := range signature.Cases {
		if found.Model < 0 || found.Model >= len(s.Problem.Cases) || len(found.Shapes) != len(signature.Args) {
			return fmt.Errorf("case %d is malformed", i)
		}
		c := s.Problem.Cases[found.Model]
		if c.StateBytes, c.Bindings = found.StateBytes, nil; found.Model != i {
			c.Name, c.Variant, c.Timed = c.Name+" ("+found.Name+")", found.Name, false
		}
		for k, arg := range signature.Args {
			size := float64(arg.Type.Size())
			for _, dim := range found.Shapes[k] {
				size *= float64(dim)
			}
			if size > MaxArrayBytes {
				return fmt.Errorf("%s takes %s in case %s, and the limit is %s per array", arg.Name, policy.Size(size), c.Name, policy.Size(MaxArrayBytes))
			}
			b := problem.Binding{Shape: found.Shapes[k], Bytes: int(size)}
			b.Rtol, b.Atol = c.Tolerance.For(arg.Type)
			c.Bindings = append(c.Bindings, b)
		}
		cases = append(cases, c)
	}
	s.Problem.Args, s.Problem.Cases = signature.Args, cases
	return nil
}
