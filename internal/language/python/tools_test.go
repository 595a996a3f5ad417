package python

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/spec"
)

// toolbox has every program in dir, but for one.
type toolbox struct{ dir, lacks string }

func (toolbox) CheckLinks(string) error { return nil }

func (t toolbox) Lookup(patterns ...string) string {
	if slices.Contains(patterns, t.lacks) {
		return ""
	}
	return filepath.Join(t.dir, patterns[0])
}

func TestACandidateIsNotBlamedForTheGPUThatAFlagTookAway(t *testing.T) {
	for _, moved := range []bool{true, false} {
		s := &spec.Spec{Problem: problem.Problem{Overrides: problem.Overrides{Moved: moved, CUDAOnCPU: true}}}
		for log, needsGPU := range map[string]bool{"CUDA_HOME environment variable is not set": true, "0 active drivers": true, "IndexError": false} {
			if err := (Torch{}).MissingTool(s, toolbox{}, log); (err != nil) != (moved && needsGPU) {
				t.Errorf("moved: %t, %s: got %v", moved, log, err)
			}
		}
	}
}

func TestALogBlamesTheHostOnlyForAToolThatItLacks(t *testing.T) {
	s := &spec.Spec{Image: "some-image", Problem: problem.Problem{GPU: true}}
	const noCUDAHome = "OSError: CUDA_HOME environment variable is not set. Please set it to your CUDA install root."
	for log, tool := range map[string]string{
		"Ninja is required to load C++ extensions": "ninja",
		noCUDAHome: "nvcc",
		"/bin/sh: 1: /usr/local/cuda/bin/nvcc: not found":             "nvcc",
		"Command '['which', 'c++']' returned non-zero exit status 1.": "c++",
		"RuntimeError: Failed to find C compiler. Please specify":     "cc",
	} {
		if (Torch{}).MissingTool(s, toolbox{lacks: tool}, log) == nil {
			t.Errorf("without %s, %q is the candidate's fault", tool, log)
		}
		if err := (Torch{}).MissingTool(s, toolbox{}, log); err != nil {
			t.Errorf("with %s, %q gives %v", tool, log, err)
		}
		if err := (Torch{}).MissingTool(s, toolbox{lacks: tool}, "NameError: name 'cuda_sorce' is not defined"); err != nil {
			t.Errorf("without %s, a typo gives %v", tool, err)
		}
	}
	s.Problem.GPU = false
	if err := (Torch{}).MissingTool(s, toolbox{lacks: "nvcc"}, noCUDAHome); err != nil {
		t.Errorf("CUDA code for a problem on the CPU gives %v", err)
	}
}

func TestPythonsHeadersAreLookedForBesideIt(t *testing.T) {
	prefix := t.TempDir()
	create := func(name string) {
		path := filepath.Join(prefix, name)
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, nil, 0o755) != nil {
			t.Fatal("cannot create", path)
		}
	}
	missing := func() error {
		return Torch{}.MissingTool(&spec.Spec{}, toolbox{dir: prefix + "/bin"}, "fatal error: Python.h: No such file or directory")
	}
	create("bin/python3.12")
	if err := os.Symlink("python3.12", prefix+"/bin/python3"); err != nil {
		t.Fatal(err)
	}
	if err := missing(); err == nil || !strings.Contains(err.Error(), "no Python.h") {
		t.Error(err)
	}
	create("include/python3.12/Python.h")
	if err := missing(); err != nil {
		t.Error(err)
	}
}
