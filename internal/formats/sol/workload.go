package sol

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/kbench-dev/kbench/internal/spec"
)

// dialect is whose rules a workload follows.
type dialect int

const (
	solExecBench dialect = iota
	flashInferBench
)

// workload is one line of a file of workloads.
type workload struct {
	UUID      string           `json:"uuid"`
	Axes      sizes            `json:"axes"`
	Inputs    map[string]given `json:"inputs"`
	Tolerance *tolerance       `json:"tolerance"`

	where   string // file:line
	line    []byte
	object  json.RawMessage // the workload itself, which FlashInfer-Bench wraps in a trace
	dialect dialect
	key     string // the UUID, made unique
	sizes   sizes
}

// given says where an input comes from. Its zero value is random.
type given struct {
	Type  string          `json:"type"`
	Value json.RawMessage `json:"value"`
	Path  string          `json:"path"`
	Key   string          `json:"tensor_key"`
}

// The values of given.Type.
const (
	random      = "random"
	scalar      = "scalar"
	safetensors = "safetensors"
	custom      = "custom"
)

func (w workload) inputType(name string) string { return cmp.Or(w.Inputs[name].Type, random) }

// tolerance is SOL-ExecBench's.
type tolerance struct {
	Atol    *float64 `json:"max_atol"`
	Rtol    *float64 `json:"max_rtol"`
	Matched *float64 `json:"required_matched_ratio"`
	Cap     *float64 `json:"max_error_cap"`
}

// parseWorkloads passes over the lines that are results, or that belong to other definitions.
func (d definition) parseWorkloads(file string, text []byte) (workloads []workload, err error) {
	number := 0
	for line := range bytes.Lines(withoutBOM(text)) {
		number++
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		w := workload{where: fmt.Sprintf("%s:%d", file, number), line: line, object: line}
		var trace struct {
			Definition                     string
			Workload, Solution, Evaluation json.RawMessage
		}
		if err := decode(line, &trace); err != nil {
			return nil, fmt.Errorf("%s: %w", w.where, err)
		}
		if trace.Workload != nil {
			if trace.Definition != d.Name || !isNull(trace.Solution) || !isNull(trace.Evaluation) {
				continue
			}
			w.object, w.dialect = trace.Workload, flashInferBench
		}
		if err := d.parseWorkload(&w); err != nil {
			return nil, fmt.Errorf("%s: %w", w.where, err)
		}
		if workloads = append(workloads, w); len(workloads) > spec.MaxCases {
			return nil, fmt.Errorf("%s: more workloads than the limit of %d", file, spec.MaxCases)
		}
	}
	return workloads, nil
}

func (d definition) parseWorkload(w *workload) (err error) {
	if err := decode(w.object, w); err != nil {
		return err
	}
	if w.UUID == "" {
		return errors.New(`"uuid" is missing`)
	}
	if w.Tolerance != nil { // as in a trace of SOL-ExecBench's
		w.dialect = solExecBench
		if err := w.Tolerance.check(); err != nil {
			return err
		}
	}
	if w.sizes, err = d.resolve(w.Axes); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(w.Inputs)) {
		if !slices.ContainsFunc(d.inputs, func(o operand) bool { return o.Name == name }) {
			return fmt.Errorf("the definition has no input %q", name)
		}
		if err := d.checkGiven(w.Inputs[name]); err != nil {
			return fmt.Errorf("inputs.%s: %w", name, err)
		}
	}
	return nil
}

var wholeNumber = regexp.MustCompile(`^-?\d+$`)

func (d definition) checkGiven(g given) error {
	switch g.Type {
	case random:
	case "":
		if g.Value != nil || g.Path != "" {
			return errors.New(`"type" is missing`)
		}
	case scalar:
		text := string(g.Value)
		_, err := strconv.ParseFloat(text, 64)
		if wholeNumber.MatchString(text) {
			_, err = strconv.ParseInt(text, 10, 64)
		}
		if err != nil && text != "true" && text != "false" {
			return errors.New("a scalar's value must be true, false or a number that fits in 64 bits")
		}
	case safetensors:
		if g.Path == "" || g.Key == "" {
			return errors.New("safetensors needs a path and a tensor_key")
		}
	case custom:
		if d.CustomInputs == "" {
			return errors.New("it is custom, and the definition has no custom_inputs_entrypoint")
		}
	default:
		return fmt.Errorf("the type %q is not random, scalar, safetensors or custom", g.Type)
	}
	return nil
}

func (t tolerance) check() error {
	for _, part := range []*float64{t.Atol, t.Rtol, t.Cap} {
		if part != nil && *part < 0 {
			return fmt.Errorf("tolerance: %g is negative", *part)
		}
	}
	if t.Matched != nil && (*t.Matched <= 0 || *t.Matched > 1) {
		return fmt.Errorf("tolerance: required_matched_ratio %g is not above 0 and at most 1", *t.Matched)
	}
	return nil
}

// specTolerance is the value of a spec's key `tolerance`.
type specTolerance struct {
	Rtol    float64 `yaml:"rtol"`
	Atol    float64 `yaml:"atol"`
	Either  bool    `yaml:"either,omitempty"`
	Matched float64 `yaml:"matched,omitempty"`
	Cap     float64 `yaml:"cap,omitempty"`
	Tighten bool    `yaml:"tighten"`
}

// toleranceOf fills in each suite's defaults.
func (d definition) toleranceOf(w workload) specTolerance {
	if w.dialect == flashInferBench {
		t := specTolerance{Rtol: 0.01, Atol: 0.01, Either: true, Tighten: true}
		if d.OpType == "moe" {
			t.Matched = 0.95
		}
		return t
	}
	written := cmp.Or(w.Tolerance, &tolerance{})
	if written.Cap != nil && *written.Cap == 0 {
		return specTolerance{Tighten: true} // no error at all is allowed
	}
	return specTolerance{
		Rtol: *cmp.Or(written.Rtol, new(0.01)), Atol: *cmp.Or(written.Atol, new(0.01)),
		Matched: *cmp.Or(written.Matched, new(0.99)), Cap: *cmp.Or(written.Cap, new(0.0)), Tighten: true,
	}
}

// unique returns name, or name with a number if it has been taken.
func unique(name string, taken map[string]bool) string {
	result := name
	for n := 2; taken[result]; n++ {
		result = fmt.Sprintf("%s#%d", name, n)
	}
	taken[result] = true
	return result
}
