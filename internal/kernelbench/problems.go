// Package kernelbench turns a KernelBench run directory into specs and candidates,
// and kbench's records into the files and scores that KernelBench uses.
package kernelbench

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/run"
)

var (
	sampleName  = regexp.MustCompile(`^level_(\d{1,6})_problem_(\d{1,6})_sample_(\d{1,6})_kernel\.py$`)
	problemName = regexp.MustCompile(`^((\d{1,6})_.*)\.py$`)
)

// sample is a candidate's place in a run.
type sample struct{ level, problem, number int }

func parseSample(path string) (s sample, ok bool) {
	m := sampleName.FindStringSubmatch(filepath.Base(path))
	if m == nil {
		return s, false
	}
	return sample{smallNumber(m[1]), smallNumber(m[2]), smallNumber(m[3])}, true
}

// Problem is one problem file with its candidates.
type Problem struct {
	Name    string // as in level1/19_ReLU
	File    string
	Samples []string
}

// Level is one level of a KernelBench checkout.
type Level struct {
	Number int
	Chosen []Problem // in order; each has samples

	dir string
	all map[int]Problem // every problem of the level, without samples
}

// Name is the level's folder in a checkout.
func (l Level) Name() string { return fmt.Sprint("level", l.Number) }

// Find lists, in order, the levels of a run directory that have chosen samples.
func Find(runDir, root string, choice Choice) ([]Level, error) {
	samples, err := findSamples(runDir)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(samples, func(level int, _ map[sample]string) bool { return !choice.holdsLevel(level) })
	if len(samples) > 1 && !choice.namesLevels() {
		return nil, fault.Usage("choose with --level, as eval_results.json has room for only one; with several, as in --level 1-3, each gets its own file",
			"%q has candidates for %d levels", runDir, len(samples))
	}
	var levels []Level
	for _, number := range slices.Sorted(maps.Keys(samples)) {
		level, err := readLevel(root, number)
		if err != nil {
			return nil, err
		}
		if err := level.choose(samples[number], choice); err != nil {
			return nil, err
		}
		levels = append(levels, level)
	}
	if err := choice.check(levels); err != nil {
		return nil, err
	}
	levels = slices.DeleteFunc(levels, func(l Level) bool { return len(l.Chosen) == 0 })
	if len(levels) == 0 {
		return nil, fault.Usage("check --level and --problems against the files' names", "no candidates in %q are among those chosen", runDir)
	}
	return levels, nil
}

// findSamples returns the samples' paths, by level.
func findSamples(runDir string) (map[int]map[sample]string, error) {
	entries, err := os.ReadDir(runDir)
	if err != nil {
		return nil, fault.Usage("name a directory under KernelBench's runs/", "%w", err)
	}
	levels := map[int]map[sample]string{}
	for _, entry := range entries {
		if s, ok := parseSample(entry.Name()); ok {
			if levels[s.level] == nil {
				levels[s.level] = map[sample]string{}
			}
			levels[s.level][s] = filepath.Join(runDir, entry.Name())
		}
	}
	if len(levels) == 0 {
		return nil, fault.Usage("they are named like level_1_problem_19_sample_0_kernel.py", "no candidates in %q", runDir)
	}
	return levels, nil
}

func readLevel(root string, number int) (l Level, err error) {
	l = Level{Number: number, all: map[int]Problem{}}
	if l.dir, err = filepath.Abs(filepath.Join(root, "KernelBench", l.Name())); err != nil {
		return l, err
	}
	entries, err := os.ReadDir(l.dir)
	if err != nil {
		return l, fault.Usage(l.rootHint(), "cannot find the problems of level %d: %w", number, err)
	}
	for _, entry := range slices.Backward(entries) { // of two files with one number, the first stands
		if m := problemName.FindStringSubmatch(entry.Name()); m != nil {
			l.all[smallNumber(m[2])] = Problem{Name: l.Name() + "/" + m[1], File: filepath.Join(l.dir, entry.Name())}
		}
	}
	return l, nil
}

func (l Level) rootHint() string {
	return "give --root a checkout of KernelBench, which holds KernelBench/" + l.Name()
}

// choose fills Chosen from the paths of the level's samples.
func (l *Level) choose(paths map[sample]string, choice Choice) error {
	inOrder := func(a, b sample) int { return cmp.Or(a.problem-b.problem, a.number-b.number) }
	last := -1
	for _, s := range slices.SortedFunc(maps.Keys(paths), inOrder) {
		if !choice.holdsProblem(l.Number, s.problem) {
			continue
		}
		if s.problem != last {
			p, exists := l.all[s.problem]
			if !exists {
				return fault.Usage(l.rootHint(), "cannot find problem %d in %q: no file has that number", s.problem, l.dir)
			}
			l.Chosen, last = append(l.Chosen, p), s.problem
		}
		p := &l.Chosen[len(l.Chosen)-1]
		p.Samples = append(p.Samples, paths[s])
	}
	return nil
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
