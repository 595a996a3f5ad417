// Package suite turns a folder of SOL-ExecBench, FlashInfer-Bench or GPU MODE problems into
// batches, which run.Service.EvaluateSuite takes as it does those of package kernelbench.
package suite

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/formats/gpumode"
	"github.com/kbench-dev/kbench/internal/formats/sol"
)

// Problem is one of a suite's. It may be broken, which only loading it shows.
type Problem struct {
	Name string // no other in the suite has it
	Path string // a SPEC
	// Candidates are as the PATH arguments of `kbench run`: files, or folders of them.
	Candidates []string

	definition string // the name by which solution files refer to it; "" for GPU MODE
}

// IsDefinition reports whether it is a problem of SOL-ExecBench or FlashInfer-Bench.
func (p Problem) IsDefinition() bool { return p.definition != "" }

// Find lists the problems under dir by name, each with the suite's own solutions as its candidates.
func Find(dir string) ([]Problem, error) {
	definitions, err := sol.List(dir)
	if err != nil {
		return nil, err
	}
	tasks, err := gpumode.List(dir)
	if err != nil {
		return nil, err
	}
	uses := map[string]int{}
	for _, d := range definitions {
		uses[d.Name]++
	}
	var problems []Problem
	for _, d := range definitions {
		p := Problem{Name: d.Name, Path: d.Path, Candidates: d.Solutions, definition: d.Name}
		// A name is also a path under the folder of candidates.
		if uses[d.Name] > 1 || d.Name == d.Path || !filepath.IsLocal(d.Name) {
			p.Name = placeOf(dir, d.Path)
		}
		problems = append(problems, p)
	}
	for _, task := range tasks {
		problems = append(problems, Problem{Name: placeOf(dir, task), Path: task,
			Candidates: existing(filepath.Join(filepath.Dir(task), "submission.py"))})
	}
	if len(problems) == 0 {
		return nil, fault.Usage("name a folder with SOL-ExecBench or FlashInfer-Bench definitions, or with GPU MODE task.yml files; "+
			"KernelBench has `kbench kernelbench`", "no problems under %q", dir)
	}
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(a.Name, b.Name) })
	for i := 1; i < len(problems); i++ {
		if a, b := problems[i-1], problems[i]; a.Name == b.Name {
			return nil, fault.Usage("move or rename one of them", "%q and %q are both called %q", a.Path, b.Path, a.Name)
		}
	}
	return problems, nil
}

// placeOf names a problem by where it is: its folder if it has one to itself, or else its file.
func placeOf(dir, file string) string {
	place := strings.TrimSuffix(file, filepath.Ext(file))
	if name := filepath.Base(file); name == sol.FileName || name == gpumode.TaskFile {
		place = filepath.Dir(file)
	}
	if relative, err := filepath.Rel(dir, place); err == nil && relative != "." {
		return relative
	}
	absolute, _ := filepath.Abs(place) // without a working directory, nothing would have been found
	return filepath.Base(absolute)
}

func existing(paths ...string) []string {
	return slices.DeleteFunc(paths, func(path string) bool {
		_, err := os.Lstat(path)
		return err != nil
	})
}

// Choose returns the problems whose name, or a folder in whose name, matches some pattern. No patterns choose all.
func Choose(problems []Problem, patterns []string) ([]Problem, error) {
	for _, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil {
			return nil, fault.Usage("write a name, with * for any text", "--problems %q: %w", pattern, err)
		}
		if !slices.ContainsFunc(problems, func(p Problem) bool { return p.matches(pattern) }) {
			return nil, fault.Usage("--list prints their names", "--problems %q matches no problem", pattern)
		}
	}
	return slices.DeleteFunc(slices.Clone(problems), func(p Problem) bool {
		return len(patterns) > 0 && !slices.ContainsFunc(patterns, p.matches)
	}), nil
}

func (p Problem) matches(pattern string) bool {
	for name := p.Name; name != "." && name != "/"; name = path.Dir(name) {
		if isMatch, _ := path.Match(path.Clean(pattern), name); isMatch || name == pattern { // Choose has checked the pattern
			return true
		}
	}
	return false
}
