// Package formats loads any SPEC: a kbench.yaml, or a problem of another suite. Each suite has a reader
// in a package of its own, which writes an ordinary spec in memory, so all go through one pipeline.
package formats

import (
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/formats/draft"
	"github.com/kbench-dev/kbench/internal/formats/gpumode"
	"github.com/kbench-dev/kbench/internal/formats/sol"
	"github.com/kbench-dev/kbench/internal/language/builtin"
	"github.com/kbench-dev/kbench/internal/spec"
)

// Options are the flags that change what a SPEC means.
type Options struct {
	Workloads string // --workloads: a file
	Device    string // --device; "" leaves the spec's
	Cases     string // --cases; "" means all

	// Root, if set, is a folder that holds the SPEC, and outside which no reader of another suite's format
	// looks for anything. It does not check the paths that a kbench.yaml names.
	Root string
}

// Loaded is a spec, with what it was made from.
type Loaded struct {
	Spec *spec.Spec
	// Draft is nil for a kbench.yaml. Its Sources are the files that a server needs.
	Draft *draft.Draft
	// Definition is nil except for a problem of SOL-ExecBench or FlashInfer-Bench.
	Definition *sol.Problem
}

// Load reads the SPEC at path. It writes nothing.
func Load(path string, o Options) (*spec.Spec, error) {
	loaded, err := Open(path, o)
	return loaded.Spec, err
}

// Open is Load for callers that also need the spec's origin.
func Open(path string, o Options) (Loaded, error) {
	path = definitionIn(path)
	if IsDefinition(path) {
		return openDefinition(path, o)
	}
	if o.Workloads != "" {
		return Loaded{}, fault.Usage("remove it", "--workloads applies only to a SOL-ExecBench or FlashInfer-Bench definition")
	}
	if task := gpumode.Find(path); task != "" {
		return openTask(task, o)
	}
	s, err := spec.Load(path, builtin.Languages)
	if err != nil {
		return Loaded{}, err
	}
	s, err = s.With(o.Device, o.Cases)
	return Loaded{Spec: s}, err
}
