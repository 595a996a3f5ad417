// Command gpumode judges the problems of a checkout of gpu-mode/reference-kernels on a CPU, each at its smallest test.
// A problem passes if its own reference is found correct, and a candidate with a planted error is rejected.
//
//	sudo gpumode -toolchain VENV CHECKOUT/problems [NAME...]
//
// The checkout's licence keeps it out of this repository. It is left unchanged.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/kbench-dev/kbench/internal/formats/gpumode"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// onACPU has the starts of the names of the problems that can run there.
var onACPU = []string{"amd/fp8-mm", "amd/identity", "bioml/", "helion/", "linalg/", "pmpp/", "pmpp_v2/"}

var candidates = map[string]string{
	"own.py": "from reference import ref_kernel as custom_kernel\n",
	// It changes a single element, by the largest magnitude in its tensor plus one.
	"planted.py": `from reference import ref_kernel

def custom_kernel(data):
    result = ref_kernel(data)
    first = result[0] if isinstance(result, tuple) else result
    first[tuple(size // 2 for size in first.shape)] += first.abs().max() + 1
    return result
`,
}

func main() {
	toolchain := flag.String("toolchain", "", "an environment that has PyTorch")
	timed := flag.Bool("timed", false, "time the candidates too")
	flag.Parse()
	if flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "name the problems folder of a checkout")
		os.Exit(2)
	}
	flags := []string{"--device", "cpu", "--format", "jsonl", "--quiet", "--toolchain", *toolchain}
	if !*timed {
		flags = append(flags, "--check-only")
	}
	names := onACPU
	if flag.NArg() > 1 {
		names = flag.Args()[1:]
	}
	if err := validate(flag.Arg(0), names, flags); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func validate(problems string, names, flags []string) (err error) {
	host, err := harness.New()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, host.Close()) }()
	work := filepath.Join(host.Dir, "work")
	suite := filepath.Join(work, "problems")
	if err := errors.Join(os.CopyFS(suite, os.DirFS(problems)), harness.WriteFiles(work, candidates)); err != nil {
		return err
	}
	tasks, err := gpumode.List(suite)
	if err != nil {
		return err
	}
	var tried, passed int
	for _, task := range tasks {
		name := strings.TrimPrefix(filepath.Dir(task), suite+"/")
		if !slices.ContainsFunc(names, func(start string) bool { return strings.HasPrefix(name, start) }) {
			continue
		}
		if err := keepSmallestTest(task); err != nil {
			return err
		}
		tried++
		if describe(name, harness.Run(host.Command(work, slices.Concat([]string{"run", task, "own.py", "planted.py"}, flags)...))) {
			passed++
		}
	}
	fmt.Printf("%d of %d passed\n", passed, tried)
	if passed < tried || tried == 0 {
		return errors.New("not every problem passed")
	}
	return nil
}

// keepSmallestTest makes the first test the only benchmark. In every problem, that is the smallest or nearly so.
func keepSmallestTest(task string) error {
	text, err := os.ReadFile(task)
	if err != nil {
		return err
	}
	var keys map[string]any
	if err := yaml.Unmarshal(text, &keys); err != nil {
		return err
	}
	tests, _ := keys["tests"].([]any)
	keys["benchmarks"] = tests[:min(len(tests), 1)]
	delete(keys, "tests")
	if text, err = yaml.Marshal(keys); err != nil {
		return err
	}
	return os.WriteFile(task, text, 0o644)
}

// describe prints a problem's outcome, and reports whether it passed.
func describe(name string, result harness.Result) bool {
	records, err := harness.Records(result.Stdout)
	if err != nil || len(records) != len(candidates) {
		fmt.Printf("FAIL %s: %s\n", name, result)
		return false
	}
	own, planted := records[0], records[1]
	passed := own.Correct != nil && *own.Correct && planted.Reason == report.WrongOutput
	fmt.Printf("%s %s (%.0f s)\n", map[bool]string{true: "ok  ", false: "FAIL"}[passed], name, result.Took.Seconds())
	for _, r := range records {
		fmt.Printf("     %s: %s: %s\n", r.Candidate, r.Reason, report.Clip(r.Message, 200))
	}
	for _, warning := range own.Warnings {
		if !strings.Contains(warning, "--device") {
			fmt.Println("     warning:", warning)
		}
	}
	return passed
}
