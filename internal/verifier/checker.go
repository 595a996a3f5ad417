package verifier

import (
	"cmp"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// ExchangeDir is where the verifier leaves one call's files for the checker.
const ExchangeDir = "/dev/exchange"

// Ruling is what the checker said about the files in ExchangeDir.
type Ruling struct {
	Correct bool
	Message string
}

// checker is the command that a spec gives as its `verifier`, to take the place of
// the comparison by tolerance. The host runs it.
type checker struct {
	host *net.UnixConn
	dir  string
}

// compare has the checker rule on up to maxRulings of the selected calls. Each ruling
// costs a process, so the calls that differ from the reference's go first.
func (c *checker) compare(w *window, selected selection, maxRulings int) (checked int, err error) {
	var differing, alike []int
	for _, slot := range w.random.Perm(selected.n) {
		m, err := w.server.memory.firstMismatch(w.pairs(selected, slot, slot+1))
		if err != nil {
			return 0, err
		}
		if m != nil {
			differing = append(differing, slot)
		} else {
			alike = append(alike, slot)
		}
	}
	chosen := slices.Concat(differing, alike)[:min(maxRulings, selected.n)]
	for _, slot := range chosen {
		call := selected.call(slot)
		ruling, err := c.rule(w, call, w.outputsOf(problem.Candidate, call), w.outputsOf(problem.Reference, slot))
		if err != nil {
			return 0, err
		}
		if !ruling.Correct {
			return 0, c.blame(w, call, w.outputsOf(problem.Reference, slot), ruling)
		}
	}
	return len(chosen), nil
}

// blame returns the fault for a ruling against the candidate. It is the reference's if its own answer to that call fails too.
func (c *checker) blame(w *window, call int, expected outputs, ruling Ruling) error {
	own, err := c.rule(w, call, expected, expected)
	if err != nil {
		return err
	}
	side := problem.Candidate
	if !own.Correct {
		side, ruling = problem.Reference, own
	}
	return &Fault{Side: side, Reason: report.WrongOutput,
		Message: "in case " + w.testCase.spec.Name + ", the spec's verifier says: " + cmp.Or(ruling.Message, "incorrect")}
}

// rule asks whether got is a right answer to one of a window's calls.
func (c *checker) rule(w *window, call int, got, want outputs) (Ruling, error) {
	if err := c.writeFiles(w, call, got, want); err != nil {
		return Ruling{}, err
	}
	if err := send(c.host, response{AsksRuling: true}); err != nil {
		return Ruling{}, err
	}
	var answer request
	_, err := receive(c.host, &answer)
	return answer.Ruling, err
}

// writeFiles tries every file, and reports each that failed.
func (c *checker) writeFiles(w *window, call int, got, want outputs) error {
	description, err := describeCase(w.testCase)
	if err != nil {
		return err
	}
	host := w.server.onHost
	var errs []error
	write := func(name string, data []byte) {
		path := filepath.Join(c.dir, name)
		errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o755))
		errs = append(errs, os.WriteFile(path, data, 0o644))
	}
	for _, arg := range w.testCase.buffers {
		if arg.isInput {
			write("in/"+arg.name, host.bytes(arg, w.input(arg, call)))
		}
		if arg.isOutput {
			write("want/"+arg.name, host.bytes(arg, want(arg)))
			write("got/"+arg.name, host.bytes(arg, got(arg)))
		}
	}
	write("case.json", description)
	return errors.Join(errs...)
}

// describeCase returns the text of case.json.
func describeCase(c *testCase) ([]byte, error) {
	type describedArg struct {
		Name  string       `json:"name"`
		Kind  problem.Kind `json:"kind"`
		Type  tensor.Type  `json:"type"`
		Shape []int        `json:"shape"`
	}
	var args []describedArg
	for _, arg := range c.args {
		args = append(args, describedArg{Name: arg.name, Kind: arg.kind, Type: arg.elementType, Shape: arg.binding.Shape})
	}
	// The variables stand at the top too, where a short script looks first.
	description := map[string]any{}
	for name, value := range c.spec.Vars {
		description[name] = value
	}
	description["name"] = c.spec.Name
	description["vars"] = c.spec.Vars
	description["args"] = args
	return json.Marshal(description)
}
