// Command sol judges the problems in folders of SOL-ExecBench or FlashInfer-Bench on a CPU, each at its smallest workload.
// A problem passes if its own reference is found correct, and a candidate with a planted error is rejected.
//
//	sudo sol -toolchain VENV [-only REGEXP] [-traces FILE] FOLDER...
//
// The folders are left unchanged. load_traces.py reads the traces with the suites' own models.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kbench-dev/kbench/internal/formats"
	"github.com/kbench-dev/kbench/internal/formats/sol"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// planted makes one element in 16 of the first output a quarter too large. SOL-ExecBench excuses one in 100.
const planted = `

_unplanted = run

def run(*inputs):
    result = _unplanted(*inputs)
    first = result[0] if isinstance(result, (tuple, list)) else result
    first[..., ::16] *= 1.25
    return result
`

type validation struct {
	host      *harness.Host
	toolchain string
	traces    *os.File // or nil
}

func main() {
	toolchain := flag.String("toolchain", "", "an environment that has PyTorch")
	only := flag.String("only", "", "take the problems whose names match")
	traces := flag.String("traces", "", "time the candidates too, and append their traces to this file")
	flag.Parse()
	if err := validate(*toolchain, *only, *traces, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func validate(toolchain, only, traces string, folders []string) (err error) {
	chosen, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	v := validation{toolchain: toolchain}
	if traces != "" {
		if v.traces, err = os.OpenFile(traces, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, v.traces.Close()) }()
	}
	if v.host, err = harness.New(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, v.host.Close()) }()
	seen, tried, passed := map[string]bool{}, 0, 0
	for _, folder := range folders {
		problems, err := sol.List(folder)
		if err != nil {
			return err
		}
		for _, p := range problems {
			if seen[p.Name] || !chosen.MatchString(p.Name) {
				continue
			}
			seen[p.Name] = true
			number, err := smallestWorkload(p.Path)
			if err != nil {
				fmt.Printf("skip %s: %s\n", p.Name, report.Clip(err.Error(), 400))
				continue
			}
			tried++
			if err := v.judge(p, number); err != nil {
				fmt.Printf("FAIL %s: %v\n", p.Name, err)
			} else {
				passed++
			}
		}
	}
	fmt.Printf("%d of %d passed, and %d more could not be loaded\n", passed, tried, len(seen)-tried)
	if passed < tried || tried == 0 {
		return errors.New("not every problem passed")
	}
	return nil
}

// smallestWorkload returns the number of the one whose axes have the least product.
func smallestWorkload(path string) (number int, err error) {
	s, err := formats.Load(path, formats.Options{})
	if err != nil {
		return 0, err
	}
	least := math.Inf(1)
	for i, c := range s.Problem.Cases {
		product := 1.0
		for _, value := range c.Vars {
			if size, err := strconv.ParseFloat(string(value), 64); err == nil {
				product *= size
			}
		}
		if product < least {
			least, number = product, i+1
		}
	}
	return number, nil
}

func (v validation) judge(p sol.Listed, number int) error {
	path, err := filepath.Abs(p.Path)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var definition struct{ Reference string }
	if err := json.Unmarshal(text, &definition); err != nil {
		return err
	}
	work, err := os.MkdirTemp(v.host.Dir, "work")
	if err != nil {
		return err
	}
	if err := harness.WriteFiles(work, map[string]string{"own.py": definition.Reference, "planted.py": definition.Reference + planted}); err != nil {
		return err
	}
	mode := []string{"--check-only"}
	if v.traces != nil {
		mode = []string{"--format", "trace"}
	}
	result := harness.Run(v.host.Command(work, slices.Concat([]string{"run", path, "own.py", "planted.py", "--cases", strconv.Itoa(number),
		"--device", "cpu", "--toolchain", v.toolchain, "--quiet", "--out", "out"}, mode)...))
	stored, _ := os.ReadFile(filepath.Join(work, "out", "results.jsonl")) // a refused problem has none
	records, err := harness.Records(string(stored))
	if err != nil || len(records) != 2 {
		return errors.New(result.String())
	}
	if v.traces != nil {
		if _, err := v.traces.WriteString(result.Stdout); err != nil {
			return err
		}
	}
	var details string
	for _, r := range records {
		details += fmt.Sprintf("\n     %s: %s: %s", r.Candidate, r.Reason, report.Clip(r.Message, 200))
	}
	own, wrong := records[0], records[1]
	for _, warning := range own.Warnings {
		if !strings.Contains(warning, "--device") && !strings.Contains(warning, "--cases") {
			details += "\n     warning: " + warning
		}
	}
	if own.Correct == nil || !*own.Correct || wrong.Reason != report.WrongOutput {
		return errors.New(details)
	}
	fmt.Printf("ok   %s (%.0f s)%s\n", p.Name, result.Took.Seconds(), details)
	return nil
}
