package sol

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/formats/draft"
)

// solution is a candidate in the suites' own form.
type solution struct {
	Name       string `json:"name"`
	Definition string `json:"definition"`
	Spec       struct {
		Language     string   `json:"language,omitempty"`  // FlashInfer-Bench's
		Languages    []string `json:"languages,omitempty"` // SOL-ExecBench's
		EntryPoint   string   `json:"entry_point"`
		Binding      string   `json:"binding,omitempty"`
		Destinations *bool    `json:"destination_passing_style,omitempty"`
		Options      *struct {
			CFlags    []string `json:"cflags"`
			CUDAFlags []string `json:"cuda_cflags"`
			LDFlags   []string `json:"ld_flags"`
		} `json:"compile_options,omitempty"`
	} `json:"spec"`
	Sources []struct {
		Path    string  `json:"path"`
		Content *string `json:"content"`
	} `json:"sources"`
}

// traits is what a solution's language means for kbench.
type traits struct{ isCompiled, needsGPU bool }

var languages = map[string]traits{
	"python": {}, "pytorch": {}, "triton": {},
	"tilelang": {needsGPU: true}, "cute_dsl": {needsGPU: true}, "cutile": {needsGPU: true}, "cudnn_frontend": {needsGPU: true},
	"cpp": {isCompiled: true}, "cuda_cpp": {isCompiled: true}, // the second is the only name that SOL-ExecBench has for plain C++
	"cuda": {true, true}, "cutlass": {true, true}, "cudnn": {true, true}, "cublas": {true, true},
}

func (s *solution) dialect() dialect {
	if len(s.Spec.Languages) == 0 {
		return flashInferBench
	}
	return solExecBench
}

func (s *solution) traits() (all traits, err error) {
	names := s.Spec.Languages
	if len(names) == 0 && s.Spec.Language == "" {
		return all, errors.New("spec: it has neither languages nor language")
	}
	if len(names) == 0 {
		names = []string{s.Spec.Language}
	}
	for i, name := range names {
		t, isKnown := languages[name]
		if !isKnown {
			return all, fmt.Errorf("%w: its language %.40q is unknown", candidate.ErrUnsupported, name)
		}
		if i > 0 && t.isCompiled != all.isCompiled {
			return all, errors.New("spec: its languages mix Python with C++")
		}
		all = traits{t.isCompiled, all.needsGPU || t.needsGPU}
	}
	return all, nil
}

// solutions is the candidate.Form of a problem.
type solutions struct {
	problem *Problem
	onGPU   bool
}

// Counts takes a broken file for a solution by its name, so that it gets a verdict and is not passed over.
func (solutions) Counts(file string) bool {
	if !IsJSON(file) {
		return false
	}
	found, err := glanceAt(draft.Folder(filepath.Dir(file)), filepath.Base(file))
	return found.isSolution() || err != nil && strings.Contains(strings.ToLower(filepath.Base(file)), "solution")
}

// IsPacked goes by the content too, as a file that was sent to a server has no name.
func (solutions) IsPacked(file string, data []byte) bool {
	data = bytes.TrimSpace(withoutBOM(data))
	return IsJSON(file) || bytes.HasPrefix(data, []byte("{")) && json.Valid(data)
}

// Adapt appends to a bare file, which keeps its line numbers.
func (solutions) Adapt(code []byte) []byte {
	if !definesRun.Match(code) { // the build says what it lacks
		return code
	}
	return append(code, "\n\nimport kbench_calls\nrun = kbench_calls.returning(run)\n"...)
}

var definesRun = regexp.MustCompile(`(?m)^(def\s+run\b|run\s*=)`)

// Unpack makes a solution into a folder whose main file defines run.
func (f solutions) Unpack(source *candidate.Source, main string) error {
	var s solution
	if err := decode(source.Files[main].Data, &s); err != nil {
		return fmt.Errorf("it is not a solution: %w", err)
	}
	sources, readBeside, err := s.readSources(draft.Folder(filepath.Dir(source.Path)))
	if err != nil {
		return err
	}
	if readBeside {
		source.Whole = jsonOf(s)
		source.SHA256 = fmt.Sprintf("%x", sha256.Sum256(source.Whole))
	}
	file, function, _ := strings.Cut(s.Spec.EntryPoint, "::")
	file = path.Clean(file)
	if !identifier.MatchString(function) {
		return fmt.Errorf("spec.entry_point: %.200q is not FILE::FUNCTION", s.Spec.EntryPoint)
	}
	if _, ok := sources[file]; !ok {
		return fmt.Errorf("spec.entry_point: %.200q is not among its sources", file)
	}
	t, err := s.traits()
	if err != nil {
		return err
	}
	if err := f.refuse(&s, t, sources); err != nil {
		return fmt.Errorf("%w: %w", candidate.ErrUnsupported, err)
	}
	if s.Definition != "" && s.Definition != f.problem.Name {
		source.Warnings = append(source.Warnings, fmt.Sprintf("it says that it solves %.200q, and was judged on %q", s.Definition, f.problem.Name))
	}
	if !t.isCompiled && path.Ext(file) != ".py" {
		return fmt.Errorf("spec.entry_point: %.200q is not a Python file", file)
	}
	source.Files, err = s.program(main, sources, t, file, function)
	return err
}

// refuse returns why kbench cannot judge a solution that may well be right.
func (f solutions) refuse(s *solution, t traits, sources files.Set) error {
	binding := s.Spec.Binding
	if binding == "" && s.dialect() == flashInferBench {
		binding = "tvm-ffi"
	}
	isCUDA := func(name string) bool { return path.Ext(name) == ".cu" }
	switch {
	case t.isCompiled && binding != "" && binding != "torch":
		return fmt.Errorf("its binding is %.40q, and only the torch binding is installed", binding)
	case !f.onGPU && (t.needsGPU || t.isCompiled && slices.ContainsFunc(s.compiled(sources), isCUDA)):
		return errors.New("its language needs a GPU, and the device is the CPU")
	}
	return nil
}

func (s *solution) takesDestinations() bool {
	return s.Spec.Destinations == nil || *s.Spec.Destinations
}

// readSources takes the content that a source lacks from the file of that name in the solution's folder, and puts it in s.
func (s *solution) readSources(beside draft.Folder) (sources files.Set, readBeside bool, err error) {
	if len(s.Sources) == 0 || len(s.Sources) >= candidate.MaxFiles {
		return nil, false, fmt.Errorf("a solution has from 1 to %d sources, and this has %d", candidate.MaxFiles-1, len(s.Sources))
	}
	sources, room := files.Set{}, candidate.MaxBytes
	for i, written := range s.Sources {
		name := path.Clean(written.Path)
		if err := checkName(written.Path, sources); err != nil {
			return nil, false, fmt.Errorf("sources: the path %.200q %w", written.Path, err)
		}
		if written.Content == nil {
			data, err := beside.Read(name, candidate.MaxBytes)
			if err != nil {
				return nil, false, fmt.Errorf("sources: one has no content: %w", err)
			}
			s.Sources[i].Content, readBeside = new(string(data)), true
		}
		sources[name] = files.File{Data: []byte(*s.Sources[i].Content)}
		if room -= len(sources[name].Data); room < 0 {
			return nil, false, fmt.Errorf("sources: they are larger than the limit of %d MiB", candidate.MaxBytes>>20)
		}
	}
	return sources, readBeside, nil
}

// checkName finds what would otherwise fail on the host, and so be taken for the host's fault.
func checkName(written string, earlier files.Set) error {
	const longestPart, longest, deepest = 255, 1024, 16
	name, parts := path.Clean(written), strings.Split(written, "/")
	clashes := func(other string) bool {
		return other == name || strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/")
	}
	switch {
	case !filepath.IsLocal(name) || slices.Contains(parts, ".."):
		return errors.New("leaves the solution's folder")
	case name == "." || strings.ContainsRune(name, 0):
		return errors.New("is not a file's name")
	case len(name) > longest || len(parts) > deepest || slices.ContainsFunc(parts, func(part string) bool { return len(part) > longestPart }):
		return errors.New("is too long")
	case slices.ContainsFunc(slices.Collect(maps.Keys(earlier)), clashes):
		return errors.New("clashes with an earlier one")
	}
	return nil
}
