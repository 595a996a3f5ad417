package verifier

import (
	"iter"
	"slices"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// Finding the largest errors is slower than finding that all are small enough. So it is done
// on whole calls until a window has given the first of these many elements, and a case the second.
const (
	measuredPerWindow = 1 << 16
	measuredPerCase   = 1 << 20
)

// errorWatch gathers the largest errors of one case. A nil one gathers nothing.
type errorWatch struct {
	largest  tensor.Largest
	elements int
}

// add takes some of the selected calls, whose expected outputs are in the reference's first slots.
func (e *errorWatch) add(w *window, selected selection) error {
	if e == nil || e.elements >= measuredPerCase {
		return nil
	}
	var perCall int
	for _, arg := range w.testCase.compared {
		if !isArray(arg) {
			return nil
		}
		perCall += arg.elements()
	}
	calls := min(measuredPerWindow/max(perCall, 1)+1, selected.n)
	found, err := w.server.memory.largestErrors(w.pairs(selected, 0, calls))
	e.largest, e.elements = e.largest.Join(found), e.elements+calls*perCall
	return err
}

func (e *errorWatch) report() report.Errors {
	if e.elements == 0 {
		return report.Errors{}
	}
	return reportErrors(e.largest)
}

func reportErrors(l tensor.Largest) report.Errors {
	return report.Errors{MaxAbs: &l.Abs, MaxRel: &l.Rel}
}

func isArray(arg *argument) bool {
	_, is := arg.codec.(array)
	return is
}

func (m *hostMemory) largestErrors(pairs iter.Seq[pair]) (l tensor.Largest, _ error) {
	for p := range pairs {
		l = l.Join(tensor.LargestErrors(m.bytes(p.arg, p.got), m.bytes(p.arg, p.want), p.arg.elementType, p.arg.tolerance))
	}
	return l, nil
}

func (m *deviceMemory) largestErrors(pairs iter.Seq[pair]) (l tensor.Largest, _ error) {
	comparisons, err := m.compare(slices.Collect(pairs)...)
	for _, c := range comparisons {
		l = l.Join(c.Largest)
	}
	return l, err
}
