// Package python is PyTorch problems: modules in KernelBench's form, and plain functions.
package python

import (
	"path"
	"time"

	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

// Torch is the language.
type Torch struct {
	// ShrinkTo is the bytes for one call and its weights. 0 leaves the sizes alone. No key of a spec sets it.
	ShrinkTo int64

	precision, oracle string
	compile           bool // the baseline is torch.compile
	mode, weights     string
	varyInputs        bool
	sideEffects       []string
	function          *function // nil for a module
	backward          bool
	check             string // a function of the reference, or ""
}

func (Torch) Syntax() spec.Syntax {
	keys := []string{"precision", "baseline", "oracle", "tolerance", "mode", "weights", "vary_inputs", "side_effects",
		"entry", "inputs", "args", "destinations", "backward", "check", "cuda_on_cpu"}
	return spec.Syntax{Name: "torch", Keys: keys, Devices: []string{spec.CPU, spec.GPU}}
}

func (Torch) DefaultSource(yamlfile.Map) string { return "kernel.py" }

// asGiven is the precision that casts nothing.
const asGiven = "as_given"

var shortPrecisions = map[string]string{"fp64": "float64", "fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}

func (t Torch) Parse(s *spec.Spec, root yamlfile.Map) spec.Keys {
	t.function = parseFunction(s, root)
	usualPrecision := "float32"
	if t.function != nil {
		usualPrecision = asGiven
	}
	t.precision = shortPrecisions[root.Get("precision").Text("")]
	if t.precision == "" {
		t.precision = root.Get("precision").OneOf(usualPrecision, "float32", "float16", "bfloat16", "float64", asGiven)
	}
	usualOracle := "float32"
	if t.precision == "float64" || t.precision == asGiven {
		usualOracle = t.precision
	}
	t.oracle = root.Get("oracle").OneOf(usualOracle, "float32", "float64")
	t.compile = root.Get("baseline").OneOf("eager", "eager", "compile") == "compile"
	t.mode = root.Get("mode").OneOf("train", "train", "eval")
	t.weights = root.Get("weights").OneOf("varied", "varied", "initial")
	t.varyInputs = root.Get("vary_inputs").Bool(true)
	t.sideEffects = parseSideEffects(root.Get("side_effects"))
	s.Problem.Overrides.CUDAOnCPU = root.Get("cuda_on_cpu").Bool(false)
	t.backward = root.Get("backward").Bool(false)
	if t.backward {
		refuse(root.Get("destinations"), "remove one of them", "cannot be used with `backward`, which needs outputs that are returned")
	}
	if t.check = spec.ParseIdentifier(root.Get("check")); t.check != "" {
		refuse(root.Get("verifier"), "keep one of them", "`check` already says which results are right")
	}
	if s.Problem.Args != nil {
		t.checkDeclared(s.Problem.Args, root)
	}
	if len(s.Build.Command) > 0 || len(s.Build.Flags) > 0 {
		root.Get("build").Failf("pass flags to load_inline in the candidate", "torch takes only build.arch and build.include")
	}
	s.Problem.Inputs = problem.FromReference
	s.Problem.Oracle = t.compile || t.oracle != t.precision
	return t
}

func parseSideEffects(n yamlfile.Node) []string {
	if !n.Present() {
		return []string{"arguments"}
	}
	effects := []string{}
	for _, item := range n.List() {
		effects = append(effects, item.OneOf("arguments", "arguments", "buffers"))
	}
	return effects
}

// CheckTiming refuses nothing: torch runs on either device, at either level.
func (Torch) CheckTiming(problem.Problem, yamlfile.Map) {}

func (t Torch) Layout(s *spec.Spec) candidate.Layout {
	entry := "ModelNew"
	if t.function != nil {
		entry = t.function.Candidate
	}
	return candidate.Layout{Source: s.Source, Extensions: []string{path.Ext(s.Source)}, Entry: entry, Form: s.Form}
}

func (t Torch) ReadReference(s *spec.Spec) (candidate.Source, error) {
	reference, err := language.ReadReference(s, t.Layout(s))
	if err != nil {
		return reference, err
	}
	return withFilesBeside(s, reference)
}

func (Torch) Floor() policy.Stages {
	return policy.Stages{
		Build: policy.Limits{Memory: 8 << 30, Timeout: 10 * time.Minute},
		Run:   policy.Limits{Memory: 8 << 30, Disk: 1 << 30, Pids: 256, Timeout: time.Minute},
	}
}
