// Package kernelbench turns a KernelBench run directory into specs and candidates,
// and kbench's records into the files and scores that KernelBench uses.
package kernelbench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/language/python"
	"github.com/kbench-dev/kbench/internal/run"
	"github.com/kbench-dev/kbench/internal/spec"
)

var sampleName = regexp.MustCompile(`^level_(\d{1,6})_problem_(\d{1,6})_sample_(\d{1,6})_kernel\.py$`)

// sample is a candidate's place in a run.
type sample struct{ level, problem, number int }

func parseSample(path string) (s sample, ok bool) {
	m := sampleName.FindStringSubmatch(filepath.Base(path))
	for i, field := range []*int{&s.level, &s.problem, &s.number} {
		if m != nil {
			*field, _ = strconv.Atoi(m[i+1]) // the pattern admits only small numbers
		}
	}
	return s, m != nil
}

// Problem is one problem file with its candidates.
type Problem struct {
	Name    string // as in level1/19_ReLU
	File    string
	Samples []string
}

// Find lists the problems of a run directory in order. level may be 0 if there is only one.
func Find(runDir, root string, level int) ([]Problem, error) {
	entries, err := os.ReadDir(runDir)
	if err != nil {
		return nil, fault.Usage("name a directory under KernelBench's runs/", "%w", err)
	}
	paths, levels := map[sample]string{}, map[int]bool{}
	for _, entry := range entries {
		if s, ok := parseSample(entry.Name()); ok && cmp.Or(level, s.level) == s.level {
			paths[s], levels[s.level] = filepath.Join(runDir, entry.Name()), true
		}
	}
	if len(levels) == 0 {
		return nil, fault.Usage("they are named like level_1_problem_19_sample_0_kernel.py", "no candidates in %q", runDir)
	}
	if len(levels) > 1 {
		return nil, fault.Usage("choose one with --level, as eval_results.json has room for only one", "%q has candidates for %d levels", runDir, len(levels))
	}
	var problems []Problem
	last := -1
	for _, s := range slices.SortedFunc(maps.Keys(paths), func(a, b sample) int { return cmp.Or(a.problem-b.problem, a.number-b.number) }) {
		if s.problem != last {
			p, err := findProblem(root, s)
			if err != nil {
				return nil, err
			}
			problems, last = append(problems, p), s.problem
		}
		p := &problems[len(problems)-1]
		p.Samples = append(p.Samples, paths[s])
	}
	return problems, nil
}

func findProblem(root string, s sample) (Problem, error) {
	level := fmt.Sprint("level", s.level)
	dir, err := filepath.Abs(filepath.Join(root, "KernelBench", level))
	entries, readErr := os.ReadDir(dir)
	name := regexp.MustCompile(fmt.Sprintf(`^(%d_.*)\.py$`, s.problem))
	for _, entry := range entries {
		if m := name.FindStringSubmatch(entry.Name()); m != nil {
			return Problem{Name: level + "/" + m[1], File: filepath.Join(dir, entry.Name())}, nil
		}
	}
	return Problem{}, fault.Usage("give --root a checkout of KernelBench, which holds KernelBench/"+level, "cannot find problem %d in %q: %w",
		s.problem, dir, cmp.Or(err, readErr, errors.New("no file has that number")))
}

// Settings are the keys of the spec that every problem gets.
type Settings struct {
	Keys     map[string]any
	ShrinkTo int64
}

// Spec returns the problem's spec, as if it lay beside the problem file.
func (p Problem) Spec(settings Settings) (*spec.Spec, error) {
	torch := python.Torch{ShrinkTo: settings.ShrinkTo}
	keys := map[string]any{"version": 1, "language": torch.Syntax().Name, "name": p.Name, "reference": filepath.Base(p.File)}
	maps.Copy(keys, settings.Keys)
	text, err := json.Marshal(keys)
	if err != nil {
		return nil, err
	}
	// The comment makes the size part of the spec's hash.
	text = fmt.Appendf(text, " # shrunk to %d", settings.ShrinkTo)
	return spec.Parse(p.File, text, spec.Languages{torch})
}

// Suite yields each problem with its samples, as run.Service.EvaluateSuite takes them.
func Suite(problems []Problem, settings Settings) iter.Seq2[run.Batch, error] {
	return func(yield func(run.Batch, error) bool) {
		for _, p := range problems {
			s, err := p.Spec(settings)
			if !yield(run.Batch{Spec: s, Paths: slices.Values(p.Samples), Names: p.Samples, Roots: p.Samples}, err) {
				return
			}
		}
	}
}
