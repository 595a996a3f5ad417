package verifier

import (
	"testing"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
)

func TestGuards(t *testing.T) {
	equal(t, "sealed", GuardsOf(&problem.Problem{Level: problem.Sealed}), Guards{})
	equal(t, "audited", GuardsOf(&problem.Problem{Level: problem.Audited}), Guards{Recheck: true, SharesDevice: true})
}

func TestOnlyALevelThatAsksForARecheckHasOne(t *testing.T) {
	r := ready(t, vectorProblem(100), doubling(ms))
	r.result(doubling(ms))
	_, err := r.recheck()
	expectFault(t, err, finding{0, report.VerifierFailed, report.StageTiming, "", "the sealed level has no recheck"})
}
