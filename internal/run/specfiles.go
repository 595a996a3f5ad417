package run

import (
	"slices"

	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/store"
)

// sortSpecFiles picks from the spec's folder what its own commands may depend on. language.SpecFolder.Sort says how.
func (p *Problem) sortSpecFiles(folder files.Set) (named, others files.Set) {
	f := language.SpecFolder{Spec: p.spec, Files: folder, OutDir: p.service.options.OutDir, Markers: store.Markers}
	return f.Sort(slices.Concat(p.spec.Checker.Command, p.plan.Workers[problem.Reference].Args), p.reference.Files)
}
