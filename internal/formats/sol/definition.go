package sol

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kbench-dev/kbench/internal/spec"
)

const maxAxes = 256

// definition is a problem without its sizes.
type definition struct {
	Name         string `json:"name"`
	OpType       string `json:"op_type"`
	Reference    string `json:"reference"`
	CustomInputs string `json:"custom_inputs_entrypoint"`

	axes            []entry[axis]
	inputs, outputs []operand
}

type axis struct {
	Type       string `json:"type"`
	Value      *int64 `json:"value"`
	Expression string `json:"expression"`
}

// operand is an input or an output.
type operand struct {
	Name        string   `json:"name"`
	Shape       []string `json:"shape"` // of axes and whole numbers; nil for a Python number
	Type        string   `json:"dtype"` // as torch names it
	description string
}

// packedFloat4 has two values in each byte.
const packedFloat4 = "float4_e2m1fn_x2"

// elementType is a dtype of the suites.
type elementType struct {
	bytes  int64
	stored string // its name in a safetensors file
}

var elementTypes = map[string]elementType{
	"float64": {8, "F64"}, "float32": {4, "F32"}, "float16": {2, "F16"}, "bfloat16": {2, "BF16"},
	"float8_e4m3fn": {1, "F8_E4M3"}, "float8_e5m2": {1, "F8_E5M2"}, packedFloat4: {1, "F4"},
	"int64": {8, "I64"}, "int32": {4, "I32"}, "int16": {2, "I16"}, "int8": {1, "I8"}, "uint8": {1, "U8"}, "bool": {1, "BOOL"},
}

func (o operand) isOrdinaryFloat() bool {
	return slices.Contains([]string{"float64", "float32", "float16", "bfloat16"}, o.Type)
}

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func parseDefinition(text []byte) (definition, error) {
	var file struct {
		definition
		Axes, Inputs, Outputs, Sources json.RawMessage
	}
	if err := decode(text, &file); err != nil {
		return definition{}, errors.New(strings.TrimPrefix(err.Error(), "definition."))
	}
	d := file.definition
	switch {
	case file.Sources != nil && file.Axes == nil:
		return d, errors.New("this is a solution, and the definition comes first")
	case d.Name == "":
		return d, errors.New(`"name" is missing`)
	case strings.TrimSpace(d.Reference) == "":
		return d, errors.New(`"reference" is missing`)
	case !mentionsRun.MatchString(d.Reference):
		return d, errors.New("the reference does not define run")
	case d.CustomInputs != "" && !strings.Contains(d.Reference, d.CustomInputs):
		return d, fmt.Errorf("the reference does not define %q, which custom_inputs_entrypoint names", d.CustomInputs)
	}
	var err error
	if d.axes, err = parseAxes(file.Axes); err != nil {
		return d, err
	}
	if d.inputs, err = d.parseOperands("inputs", file.Inputs); err != nil {
		return d, err
	}
	if d.outputs, err = d.parseOperands("outputs", file.Outputs); err != nil {
		return d, err
	}
	if len(d.outputs) == 0 {
		return d, errors.New(`"outputs" is empty, so nothing could be checked`)
	}
	return d, nil
}

var mentionsRun = regexp.MustCompile(`\brun\b`)

func parseAxes(object json.RawMessage) ([]entry[axis], error) {
	axes, err := entriesOf[axis]("axes", object, maxAxes)
	for _, a := range axes {
		switch {
		case !slices.Contains([]string{"const", "var", "expr"}, a.value.Type):
			return nil, fmt.Errorf("axes.%s: the type %q is not const, var or expr", a.name, a.value.Type)
		case a.value.Type == "const" && (a.value.Value == nil || *a.value.Value < 0):
			return nil, fmt.Errorf("axes.%s: a const needs a value of at least 0", a.name)
		case a.value.Type == "expr" && a.value.Expression == "":
			return nil, fmt.Errorf("axes.%s: an expr needs an expression", a.name)
		}
	}
	return axes, err
}

func (d definition) hasAxis(name string) bool {
	return slices.ContainsFunc(d.axes, func(a entry[axis]) bool { return a.name == name })
}

func (d definition) parseOperands(what string, object json.RawMessage) (operands []operand, err error) {
	entries, err := entriesOf[struct {
		Shape       []json.RawMessage `json:"shape"`
		Type        string            `json:"dtype"`
		Description string            `json:"description"`
	}](what, object, spec.MaxArgs)
	for _, e := range entries {
		o := operand{Name: e.name, Type: e.value.Type, description: e.value.Description}
		if o.Type == "float4_e2m1" {
			o.Type = packedFloat4
		}
		if _, ok := elementTypes[o.Type]; !ok {
			return nil, fmt.Errorf("%s.%s: the dtype %q is none of %s", what, o.Name, o.Type, strings.Join(slices.Sorted(maps.Keys(elementTypes)), ", "))
		}
		if len(e.value.Shape) > spec.MaxRank {
			return nil, fmt.Errorf("%s.%s: more dimensions than the limit of %d", what, o.Name, spec.MaxRank)
		}
		if e.value.Shape != nil {
			o.Shape = []string{}
		}
		for _, written := range e.value.Shape {
			name := string(written)
			_ = json.Unmarshal(written, &name) // a number stays as it is
			if _, err := strconv.ParseUint(name, 10, 63); err != nil && !d.hasAxis(name) {
				return nil, fmt.Errorf("%s.%s: %s in its shape is not an axis", what, o.Name, written)
			}
			o.Shape = append(o.Shape, name)
		}
		operands = append(operands, o)
	}
	return operands, err
}

// sizes is the value of every axis.
type sizes map[string]int64

// resolve works out the expressions in the order of the file, once the other axes are known.
func (d definition) resolve(given sizes) (sizes, error) {
	all := sizes{}
	for _, a := range d.axes {
		value, isGiven := given[a.name]
		switch {
		case a.value.Type == "const":
			all[a.name] = *a.value.Value
		case a.value.Type == "var" && !isGiven:
			return nil, fmt.Errorf("the axis %q has no value", a.name)
		case a.value.Type == "var":
			all[a.name] = value
		}
	}
	for _, a := range d.axes {
		var err error
		if a.value.Type == "expr" {
			all[a.name], err = spec.EvaluateExactly(a.value.Expression, all)
		}
		switch value, isGiven := given[a.name]; {
		case err != nil:
			return nil, fmt.Errorf("the axis %q: %w", a.name, err)
		case all[a.name] < 0:
			return nil, fmt.Errorf("the axis %q is %d", a.name, all[a.name])
		case isGiven && value != all[a.name]:
			return nil, fmt.Errorf("the axis %q is %d here, and the definition makes it %d", a.name, value, all[a.name])
		}
	}
	return all, nil
}

func (s sizes) shapeOf(o operand) []int64 {
	shape := []int64{}
	for _, name := range o.Shape {
		size, isAxis := s[name]
		if !isAxis {
			size, _ = strconv.ParseInt(name, 10, 64) // parseOperands has tried
		}
		shape = append(shape, size)
	}
	return shape
}

// bytesOf is a float, as a whole number could overflow.
func (s sizes) bytesOf(o operand) float64 {
	total := float64(elementTypes[o.Type].bytes)
	for _, size := range s.shapeOf(o) {
		total *= float64(size)
	}
	return total
}
