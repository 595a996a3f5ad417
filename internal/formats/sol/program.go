package sol

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/files"
)

// sourcesDir holds a solution's files, one of which may well have the name of the main file.
const sourcesDir = "solution"

// program returns the files to build. The main one defines run.
func (s *solution) program(main string, sources files.Set, t traits, file, function string) (files.Set, error) {
	adapted := func(entry string) string {
		if s.takesDestinations() {
			return "takes_destinations = True\nrun = " + entry
		}
		return "import kbench_calls\ntakes_destinations = False\nrun = kbench_calls.returning(" + entry + ")"
	}
	if len(sources) == 1 && !t.isCompiled {
		// Appending keeps its line numbers.
		code := fmt.Appendf(withoutBOM(sources[file].Data), "\n\n%s\n", adapted(function))
		return files.Set{main: {Data: code}}, nil
	}

	program := files.Set{}
	for name, source := range sources {
		program[path.Join(sourcesDir, name)] = source
	}
	load := fmt.Sprintf("import kbench_sources\nmodule = kbench_sources.import_module(folder, %s)\n", pythonString(file))
	if t.isCompiled {
		var err error
		if load, err = s.loadExtension(sources, t); err != nil {
			return nil, err
		}
	} else { // so that the build finds its faults, as it does a main file's
		program[".entry_point"] = files.File{Data: []byte(path.Join(sourcesDir, file) + "::" + function)}
	}
	program[main] = files.File{Data: fmt.Appendf(nil, mainFile, sourcesDir, load, adapted("module."+function))}
	return program, nil
}

const mainFile = `import os
folder = os.path.join(os.path.dirname(os.path.abspath(__file__)), %q)
%s%s
`

func pythonBool(b bool) string {
	if b {
		return "True"
	}
	return "False"
}

// pythonString writes a literal. JSON's escapes are Python's too, and Go writes no surrogate pairs.
func pythonString(text string) string { return string(jsonOf(text)) }

func pythonList(texts []string) string { return string(jsonOf(append([]string{}, texts...))) }

// compiled lists the files that go to a compiler. SOL-ExecBench takes only those at the top.
func (s *solution) compiled(sources files.Set) []string {
	return slices.DeleteFunc(sources.Names(), func(name string) bool {
		isSource := slices.Contains([]string{".c", ".cc", ".cpp", ".cxx", ".cu"}, path.Ext(name))
		return !isSource || s.dialect() == solExecBench && strings.Contains(name, "/")
	})
}

// The build has no driver, so it links with the toolkit's stub.
const extensionLoader = `from torch.utils import cpp_extension
cutlass = os.environ.get("CUTLASS_DIR", "/usr/local/cutlass")
module = cpp_extension.load(
    name="benchmark_kernel",
    sources=[os.path.join(folder, name) for name in %s],
    extra_include_paths=[folder, f"{cutlass}/include", f"{cutlass}/tools/util/include"],
    extra_cflags=%s,
    extra_cuda_cflags=%s,
    extra_ldflags=[f"-L{cpp_extension.CUDA_HOME}/{lib}/stubs" for lib in ("lib64", "lib")] + %s,
    with_cuda=%s,
)
`

func (s *solution) loadExtension(sources files.Set, t traits) (string, error) {
	compiled := s.compiled(sources)
	if len(compiled) == 0 {
		return "", errors.New("sources: there is no C, C++ or CUDA file to compile")
	}
	usesCUDA := t.needsGPU || slices.ContainsFunc(compiled, func(name string) bool { return path.Ext(name) == ".cu" })
	var cFlags, cudaFlags, ldFlags []string
	if o := s.Spec.Options; o != nil && s.dialect() == solExecBench {
		cFlags, cudaFlags, ldFlags = o.CFlags, o.CUDAFlags, o.LDFlags
		if cudaFlags == nil {
			cudaFlags = []string{"-O3", "--use_fast_math"}
		}
		if ldFlags == nil && usesCUDA {
			ldFlags = []string{"-lcuda"}
		}
	}
	return fmt.Sprintf(extensionLoader, pythonList(compiled), pythonList(cFlags), pythonList(cudaFlags), pythonList(ldFlags), pythonBool(usesCUDA)), nil
}
