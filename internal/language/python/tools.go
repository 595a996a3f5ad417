package python

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/spec"
)

// What torch, Triton, ninja and the compilers say when each tool is missing.
var (
	wantsNinja   = regexp.MustCompile(`Ninja is required|No such file or directory: 'ninja'`)
	wantsNVCC    = regexp.MustCompile(`CUDA_HOME environment variable is not set|nvcc'?: (not found|No such file)|No such file or directory: '\S*nvcc'`)
	wantsCXX     = regexp.MustCompile(`\+\+: (command )?not found|'which', '\S*\+\+'|No such file or directory: '\S*\+\+'|No working C\+\+ compiler`)
	wantsCC      = regexp.MustCompile(`Failed to find C compiler`)
	wantsHeaders = regexp.MustCompile(`Python\.h: No such file|'Python\.h' file not found`)
)

// wantsGPU is what they say when code reaches for a GPU that is not there.
var wantsGPU = regexp.MustCompile(`no NVIDIA driver|not compiled with CUDA|not linked with support for cuda|without ATen_cuda|` +
	`\b0 active drivers|dummy base class|from the 'CUDA' backend`)

// wantsLanguage finds the packages behind the languages that a suite offers its solutions.
var wantsLanguage = regexp.MustCompile(`[Nn]o module named '(triton|tilelang|cutlass|cuda|cuda\.tile|cudnn|tvm_ffi)'`)

// MissingTool knows those of load_inline, Triton and torch.compile.
func (Torch) MissingTool(s *spec.Spec, tools language.Toolbox, log string) error {
	const needs = "it compiles code, and tasks have no %s"
	lacks := func(compiler language.Compiler) bool {
		_, err := compiler.Find(s, tools)
		return err != nil
	}
	if missing := wantsLanguage.FindStringSubmatch(log); missing != nil && s.Form != nil {
		return fault.Host("install it beside PyTorch", "kbench cannot judge this solution: it needs the package %s, which is not installed", missing[1])
	}
	switch {
	case s.Problem.Overrides.Moved && !s.Problem.GPU && (wantsNVCC.MatchString(log) || wantsGPU.MatchString(log)):
		return fault.Host("run it on a GPU, without --device cpu", "it needs CUDA itself, for which a CPU cannot stand in")
	case wantsNinja.MatchString(log) && tools.Lookup("ninja") == "":
		return fault.Host("install ninja beside PyTorch, or run `sudo apt-get install ninja-build`", needs, "ninja")
	case wantsNVCC.MatchString(log) && s.Problem.GPU && lacks(language.NVCC): // without a GPU, nvcc would not help
		return fault.Host("install the CUDA toolkit, and name its folder with --toolchain", needs, "nvcc")
	case wantsCXX.MatchString(log) && lacks(language.CXX):
		return fault.Host("run `sudo apt-get install g++`", needs, "C++ compiler")
	case wantsCC.MatchString(log) && lacks(language.CC):
		return fault.Host("run `sudo apt-get install gcc libc6-dev`", needs, "C compiler")
	case wantsHeaders.MatchString(log) && s.Image == "" && lacksHeaders(tools.Lookup("python3", "python")):
		return fault.Host("run `sudo apt-get install python3-dev`", needs, "Python.h")
	}
	return nil
}

// lacksHeaders is false where it cannot tell, as for a Python that was copied into a virtual environment.
func lacksHeaders(python string) bool {
	program, err := filepath.EvalSymlinks(python)
	if err != nil || !strings.HasPrefix(filepath.Base(program), "python3.") {
		return false
	}
	prefix := filepath.Dir(filepath.Dir(program))
	if _, err := os.Stat(filepath.Join(prefix, "pyvenv.cfg")); err == nil {
		return false
	}
	_, err = os.Stat(filepath.Join(prefix, "include", filepath.Base(program), "Python.h"))
	return os.IsNotExist(err)
}
