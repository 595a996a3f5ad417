package cabi

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// callHeader tells the runner the entry's signature.
func (l Library) callHeader(s *spec.Spec) string {
	var parameters, arguments []string
	for i, arg := range s.Problem.Args {
		if arg.Kind == problem.Scalar {
			parameters = append(parameters, cType(arg.Type))
			arguments = append(arguments, fmt.Sprintf("SCALAR(%s, %d)", cType(arg.Type), i))
		} else {
			parameters = append(parameters, "void *")
			arguments = append(arguments, fmt.Sprintf("ARRAY(%d)", i))
		}
	}
	return fmt.Sprintf("#define ENTRY %q\n#define PREPARE %q\n#define PARAMETERS %s\n#define ARGUMENTS %s\n",
		l.entry, l.prepare, strings.Join(parameters, ", "), strings.Join(arguments, ", "))
}

func cType(t tensor.Type) string {
	return cmp.Or(map[tensor.Type]string{
		tensor.Float64: "double", tensor.Float32: "float", tensor.Float16: "_Float16", tensor.BFloat16: "uint16_t", tensor.Bool: "_Bool",
		tensor.Float8E4M3: "uint8_t", tensor.Float8E5M2: "uint8_t", tensor.Float4Pair: "uint8_t",
		tensor.Complex64: "float _Complex", tensor.Complex128: "double _Complex",
	}[t], string(t)+"_t")
}

// signature returns the entry's declaration, for messages.
func (l Library) signature(s *spec.Spec) string {
	var parameters []string
	for _, arg := range s.Problem.Args {
		parameters = append(parameters, declare(arg, arg.Name))
	}
	return fmt.Sprintf("%svoid %s(%s)", l.linkage, l.entry, strings.Join(parameters, ", "))
}

// declare returns the parameter that takes an argument, for messages.
func declare(arg problem.Arg, name string) string {
	format := map[problem.Kind]string{problem.Scalar: "%s %s", problem.In: "const %s *%s"}[arg.Kind]
	return fmt.Sprintf(cmp.Or(format, "%s *%s"), strings.Replace(cType(arg.Type), "_Bool", "bool", 1), name)
}
