package verifier

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/tensor"
)

func checkedProblem() *problem.Problem {
	p := vectorProblem(100)
	p.HasChecker = true
	p.Cases[0].Vars = map[string]json.RawMessage{"n": json.RawMessage("100"), "name": json.RawMessage(`"shadowed"`)}
	return p
}

func (r *rig) exchanged(name string) []byte {
	r.t.Helper()
	data, err := os.ReadFile(filepath.Join(r.exchangeDir, name))
	must(r.t, err)
	return data
}

// withLenientChecker returns a ready rig whose checker ignores the last element of y.
func withLenientChecker(t *testing.T, complaint string) (r *rig, rulings *int) {
	r, rulings = open(t, checkedProblem()), new(0)
	r.checker = func() (Ruling, error) {
		*rulings++
		return Ruling{Correct: bytes.Equal(r.exchanged("got/y")[:396], r.exchanged("want/y")[:396]), Message: complaint}, nil
	}
	must(t, r.selfTest(doubling(ms)))
	return r, rulings
}

func TestTheCheckerReplacesTheComparison(t *testing.T) {
	r, rulings := withLenientChecker(t, "not that")
	*rulings = 0
	result := r.result(doublingThen(100*us, func(_ *call, _, y []float32) { y[99] = 7 }))
	expectResult(t, result, report.Faster, "10.00x faster than the reference (9.93 to 10.00)")
	equal(t, "checked calls", result.Cases[0].CheckedCalls, 15*7)
	equal(t, "rulings", *rulings, 15*7+4+leastApartTrials) // and one in each other window

	equal(t, "case.json", string(r.exchanged("case.json")), `{"args":[`+
		`{"name":"x","kind":"in","type":"float32","shape":[100]},{"name":"y","kind":"out","type":"float32","shape":[100]},`+
		`{"name":"n","kind":"scalar","type":"int64","shape":null}],"n":100,"name":"n=100","vars":{"n":100,"name":"shadowed"}}`)
	element := func(name string, i int) float64 { return tensor.Float32.Float(r.exchanged(name), i) }
	equal(t, "got", element("got/y", 99), 7)
	equal(t, "want", element("want/y", 99), 2*element("in/x", 99))
}

func TestCallsThatDifferAreRuledOnFirst(t *testing.T) {
	// Only 7 of a window's 30 calls get a ruling.
	for complaint, want := range map[string]string{"not that": "not that", "": "incorrect"} {
		r, _ := withLenientChecker(t, complaint)
		for _, wrongCall := range []int{100, 101, 102} {
			onceWrong := doublingThen(100*us, func(c *call, _, y []float32) {
				if c.worker.calls == wrongCall {
					y[0] = 7
				}
			})
			expectFault(t, r.failure(onceWrong), wrongOutput(report.StageTiming, "n=100", "in case n=100, the spec's verifier says: "+want))
		}
	}
}

func TestACheckerThatAlwaysSaysTheSameIsRefused(t *testing.T) {
	for correct, message := range map[bool]string{
		true:  "a trivial answer would pass case n=100: zeros for y",
		false: "the spec's verifier rejects the reference's own answer in case n=100: because",
	} {
		r := open(t, checkedProblem())
		r.checker = func() (Ruling, error) { return Ruling{Correct: correct, Message: "because"}, nil }
		expectFault(t, r.selfTest(doubling(ms)), refusal("n=100", message))
	}
}

func TestACheckerThatFailsIsTheHostsError(t *testing.T) {
	r, _ := withLenientChecker(t, "")
	failed := errors.New("the checker exited with status 4")
	r.checker = func() (Ruling, error) { return Ruling{}, failed }
	equal(t, "error", r.failure(doubling(ms)), failed)
}

func TestFilesThatCannotBeWrittenAreTheVerifiersFailure(t *testing.T) {
	r, _ := withLenientChecker(t, "")
	path := filepath.Join(r.exchangeDir, "case.json")
	must(t, os.Remove(path))
	must(t, os.Mkdir(path, 0o755))
	expectFault(t, r.failure(doubling(ms)), finding{0, report.VerifierFailed, report.StageWarmUp, "n=100", "open " + path + ": is a directory"})
}
