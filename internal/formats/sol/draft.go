package sol

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/formats/draft"
	"github.com/kbench-dev/kbench/internal/spec"
)

//go:embed python/*.py
var python embed.FS

// The reference's files that are not in python/.
const (
	definitionModule = "kbench_definition.py"
	tableFile        = "kbench_problem.json"
)

// workloadVariable is the variable of a case that has its workload's key.
const workloadVariable = "workload"

// The suites' inputs have both signs already, and their absolute tolerances would not suit rescaled ones.
const fixedKeys = `version: 1
language: torch
device: gpu
entry: run
inputs: make_inputs
vary_inputs: false
`

// Draft returns the problem as a spec. It lacks the blobs until Settle has run.
func (p *Problem) Draft() (*draft.Draft, error) {
	reference, err := files.Embedded(python, "python")
	if err != nil {
		return nil, err
	}
	reference[definitionModule] = files.File{Data: []byte(p.Reference)}
	reference[tableFile] = files.File{Data: p.table()}

	var lines []byte
	for _, w := range p.workloads {
		lines = append(append(lines, w.line...), '\n')
	}
	destinations := "poisoned"
	if slices.ContainsFunc(p.workloads, func(w workload) bool { return w.dialect == solExecBench }) {
		destinations = "zeroed" // its solutions may add into them
	}
	main := filepath.Base(p.path)
	return &draft.Draft{
		Keys:      slices.Concat([]byte(fixedKeys), draft.YAML(map[string]string{"name": p.Name, "destinations": destinations}), p.casesAsYAML()),
		Reference: reference,
		Sources:   files.Set{main: {Data: p.text}, workloadFile: {Data: lines}},
		Main:      main,
	}, nil
}

// casesAsYAML gives a tolerance that all workloads share to the spec, and otherwise one to each case.
func (p *Problem) casesAsYAML() []byte {
	first := p.toleranceOf(p.workloads[0])
	isShared := !slices.ContainsFunc(p.workloads, func(w workload) bool { return p.toleranceOf(w) != first })
	var cases []*yaml.Node
	taken := map[string]bool{}
	for _, w := range p.workloads {
		variables := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
		set := func(key string, value *yaml.Node) { variables.Content = append(variables.Content, nodeOf(key), value) }
		set("name", quoted(unique(p.nameOf(w), taken)))
		set(workloadVariable, quoted(w.key))
		for _, a := range p.axes {
			isFree := identifier.MatchString(a.name) && !slices.Contains([]string{"name", "weight", "fill", "tolerance", workloadVariable}, a.name)
			if a.value.Type != "const" && isFree { // the table has them all
				set(a.name, nodeOf(w.sizes[a.name]))
			}
		}
		if !isShared {
			set("tolerance", nodeOf(p.toleranceOf(w)))
		}
		cases = append(cases, variables)
	}
	text := draft.YAML(map[string]any{"cases": cases})
	if isShared {
		return append(draft.YAML(map[string]any{"tolerance": nodeOf(first)}), text...)
	}
	return text
}

func nodeOf(value any) *yaml.Node {
	var n yaml.Node
	_ = n.Encode(value) // it is plain data
	if n.Kind == yaml.MappingNode {
		n.Style = yaml.FlowStyle
	}
	return &n
}

// quoted keeps a spec from taking text for a number.
func quoted(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text}
}

func (p *Problem) nameOf(w workload) string {
	var parts []string
	for _, a := range p.axes {
		if a.value.Type == "var" {
			parts = append(parts, a.name+"="+strconv.FormatInt(w.sizes[a.name], 10))
		}
	}
	if len(parts) == 0 {
		return w.UUID
	}
	return strings.Join(parts, ",")
}

// source tells the Python side where one input of one workload comes from. It has one field.
type source struct {
	Rule   rule            `json:"rule,omitempty"`
	Value  json.RawMessage `json:"value,omitempty"`
	File   string          `json:"file,omitempty"`
	Custom bool            `json:"custom,omitempty"`
}

func (p *Problem) sourceOf(w workload, input operand) source {
	switch g := w.Inputs[input.Name]; w.inputType(input.Name) {
	case scalar:
		return source{Value: p.scalarOf(w, input.Name)}
	case safetensors:
		return source{File: g.tensorFile()}
	case custom:
		return source{Custom: true}
	}
	return source{Rule: w.ruleFor(input)}
}

// scalarOf makes 1 into 1.0 only where another workload has a float, as an argument has one type in all cases.
func (p *Problem) scalarOf(w workload, name string) json.RawMessage {
	value := w.Inputs[name].Value
	hasFloat := func(other workload) bool {
		text := other.Inputs[name].Value
		return other.inputType(name) == scalar && !wholeNumber.Match(text) && !bytes.ContainsAny(text, "tf") // or true, or false
	}
	if wholeNumber.Match(value) && slices.ContainsFunc(p.workloads, hasFloat) {
		return slices.Concat(value, []byte(".0"))
	}
	return value
}

// table returns what the files in python/ need to know, with a line for each workload.
func (p *Problem) table() []byte {
	var lines []string
	for _, w := range p.workloads {
		sources := []source{}
		for _, input := range p.inputs {
			sources = append(sources, p.sourceOf(w, input))
		}
		lines = append(lines, fmt.Sprintf("  %s: %s", jsonOf(w.key), jsonOf(map[string]any{"axes": w.sizes, "sources": sources})))
	}
	return fmt.Appendf(nil, "{\"inputs\": %s,\n \"outputs\": %s,\n \"custom\": %s,\n \"workloads\": {\n%s}}\n",
		jsonOf(p.inputs), jsonOf(p.outputs), jsonOf(p.CustomInputs), strings.Join(lines, ",\n"))
}

// judgedCase is a workload that a spec has kept.
type judgedCase struct {
	name string
	workload
}

// Settle completes the draft, and the spec that was parsed from it, once that has its final device and
// cases. So only the workloads that will be judged need their blobs, and only they can be refused.
func (p *Problem) Settle(d *draft.Draft, s *spec.Spec) error {
	blobs := blobReader{folders: []draft.Folder{p.folder}, read: files.Set{}}
	if p.blobs != "" {
		blobs.folders = append(blobs.folders, p.blobs)
	}
	for i, c := range s.Problem.Cases {
		var key string
		_ = json.Unmarshal(c.Vars[workloadVariable], &key) // Draft wrote it
		w := p.workloads[slices.IndexFunc(p.workloads, func(w workload) bool { return w.key == key })]
		if err := p.refuseWorkload(w); err != nil {
			return err
		}
		for _, input := range p.inputs {
			if w.inputType(input.Name) != safetensors {
				continue
			}
			data, err := blobs.tensor(w, input)
			if err != nil {
				return err
			}
			name := w.Inputs[input.Name].tensorFile()
			d.Reference[name], s.ReferenceFiles[name] = files.File{Data: data}, files.File{Data: data}
		}
		s.Problem.Cases[i].Where = w.where
		p.cases = append(p.cases, judgedCase{c.Name, w})
	}
	maps.Copy(d.Sources, blobs.read) // which are the spec's too
	s.Problem.Warnings = append(s.Problem.Warnings, p.warnOfConstantWeights()...)
	s.Form = solutions{problem: p, onGPU: s.Problem.GPU}
	return nil
}

func (p *Problem) refuseWorkload(w workload) error {
	for _, o := range slices.Concat(p.inputs, p.outputs) {
		if w.sizes.bytesOf(o) > spec.MaxArrayBytes {
			return fault.Usage("choose other workloads with --cases", "%s: %q is larger than the limit of %d GiB", w.where, o.Name, spec.MaxArrayBytes>>30)
		}
	}
	varies := func(input operand) bool {
		from := p.sourceOf(w, input)
		return from.Custom || from.Rule != "" && !from.Rule.isFixed()
	}
	if !slices.ContainsFunc(p.inputs, varies) {
		return fault.Usage("make one of its inputs random, or choose other workloads with --cases",
			"%s: kbench cannot judge a workload whose inputs are all fixed, as a solution could store its answer", w.where)
	}
	return nil
}

// warnOfConstantWeights names the inputs that a wrong solution could ignore.
func (p *Problem) warnOfConstantWeights() []string {
	var names []string
	for _, input := range p.inputs {
		isLearnt := func(c judgedCase) bool {
			r := p.sourceOf(c.workload, input).Rule
			return r != ones && r != zeros
		}
		if !slices.ContainsFunc(p.cases, isLearnt) {
			names = append(names, input.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []string{"SOL-ExecBench gives a norm's weights all ones and its biases all zeros, so a solution would pass that ignores " + strings.Join(names, ", ")}
}
