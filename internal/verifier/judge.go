package verifier

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// ExchangeDir is where the verifier leaves one call's files for the user's verifier.
const ExchangeDir = "/dev/exchange"

// Ruling is what the user's verifier said about the files in ExchangeDir.
type Ruling struct {
	Correct bool
	Message string
}

type argument struct {
	Name  string       `json:"name"`
	Kind  problem.Kind `json:"kind"`
	Type  tensor.Type  `json:"type"`
	Shape []int        `json:"shape"`
}

// rule asks the user's verifier about one call. The reference's outputs are in a slot of its arena.
func (w *window) rule(call, slot int, got func(arg int) []byte) (Ruling, error) {
	var err error
	write := func(name string, data []byte) {
		path := filepath.Join(w.bench.machine.exchangeDir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644))
	}
	var args []argument
	for i, arg := range w.args {
		args = append(args, argument{arg.Name, arg.Kind, arg.Type, w.Bindings[i].Shape})
		if arg.IsInput() {
			write("in/"+arg.Name, w.input(i, call))
		}
		if arg.IsOutput() {
			write("want/"+arg.Name, w.array(problem.Reference, i, slot))
			write("got/"+arg.Name, got(i))
		}
	}
	// The variables stand at the top too, where a short script looks first.
	description := map[string]any{}
	for name, value := range w.Vars {
		description[name] = value
	}
	for key, value := range map[string]any{"name": w.Name, "vars": w.Vars, "args": args} {
		description[key] = value
	}
	text, jsonErr := json.Marshal(description)
	if write("case.json", text); err != nil || jsonErr != nil {
		return Ruling{}, errors.Join(err, jsonErr)
	}
	return w.bench.ask()
}

// judge has the user's verifier rule on up to limit of the selected calls. It costs
// a process each time, so those that differ from the reference's go first.
func (w *window) judge(selected calls, limit int) (checked int, err error) {
	var differing, alike []int
	for _, slot := range w.random.Perm(selected.n) {
		if w.compareCall(selected.at(slot), slot) != nil {
			differing = append(differing, slot)
		} else {
			alike = append(alike, slot)
		}
	}
	slots := append(differing, alike...)[:min(limit, selected.n)]
	for _, slot := range slots {
		call := selected.at(slot)
		ruling, err := w.rule(call, slot, func(arg int) []byte { return w.array(problem.Candidate, arg, call) })
		if err != nil {
			return 0, err
		}
		if !ruling.Correct {
			return 0, &Fault{Side: problem.Candidate, Reason: report.WrongOutput,
				Message: "in case " + w.Name + ", the spec's verifier says: " + cmp.Or(ruling.Message, "incorrect")}
		}
	}
	return len(slots), nil
}
