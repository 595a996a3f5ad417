package python

import (
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

// function is the keys of a problem whose entry is a plain function, as functions.py reads them.
type function struct {
	Reference string `json:"reference"`
	Candidate string `json:"candidate"`
	Inputs    string `json:"inputs"` // "" where the spec declares `args`
	// Destinations is what the arrays hold that a call must write, or "" if a candidate cannot ask for any.
	Destinations string `json:"destinations"`
}

// parseFunction reads the arguments and cases too. It returns nil for a problem that is a module.
func parseFunction(s *spec.Spec, root yamlfile.Map) *function {
	entry, inputs, args := root.Get("entry"), root.Get("inputs"), root.Get("args")
	if !entry.Present() {
		for _, key := range []string{"inputs", "args", "destinations"} {
			refuse(root.Get(key), "name the function with `entry`, or remove it", "applies to a function, and the spec has no `entry`")
		}
		s.Problem.Cases = spec.ParseCases(root)
		return nil
	}
	f := &function{Inputs: spec.ParseIdentifier(inputs), Destinations: root.Get("destinations").OneOf("", "poisoned", "zeroed")}
	f.Reference, f.Candidate = parseEntry(entry)
	for _, key := range []string{"mode", "weights"} {
		refuse(root.Get(key), "remove it", "applies to a module, and `entry` names a function")
	}
	switch {
	case inputs.Present() && args.Present():
		args.Failf("keep one of them", "`inputs` already says what the arguments are")
	case args.Present():
		s.Problem.Args, s.Problem.Cases = spec.ParseArgsOfReturningEntry(root)
	case inputs.Present():
		if f.Inputs == f.Reference {
			inputs.Failf("name the function that makes the arguments", "%q is the entry", f.Inputs)
		}
		s.Problem.Cases = spec.ParseCases(root)
	default:
		entry.Failf("add `inputs: make_inputs`, a function of the reference that takes a case's variables, or declare `args`",
			"nothing says what %s is called with", f.Reference)
	}
	return f
}

func parseEntry(n yamlfile.Node) (reference, candidate string) {
	if !n.IsMap() {
		name := spec.ParseIdentifier(n)
		return name, name
	}
	names := n.Fields("reference", "candidate")
	return spec.ParseIdentifier(names.Need("reference", "run")), spec.ParseIdentifier(names.Need("candidate", "run"))
}

// checkDeclared refuses the keys that `args` contradict.
func (t Torch) checkDeclared(args []problem.Arg, root yamlfile.Map) {
	if t.precision != asGiven {
		root.Get("precision").Failf("remove it, and change the types in `args`", "would cast the types that `args` declares")
	}
	hasOut := false
	for _, arg := range args {
		hasOut = hasOut || arg.Kind == problem.Out
		if t.backward && (arg.Kind == problem.Out || arg.Kind == problem.InOut) {
			root.Get("backward").Failf("have the entry return its outputs, and leave them out of `args`",
				"needs outputs that are returned, and %q is `%s`", arg.Name, arg.Kind)
		}
	}
	if !hasOut {
		refuse(root.Get("destinations"), "declare the outputs with `out`", "applies to the `out` arrays of `args`, and there are none")
	}
}

// refuse fails if the spec has the key.
func refuse(n yamlfile.Node, hint, why string) {
	if n.Present() {
		n.Failf(hint, "%s", why)
	}
}
