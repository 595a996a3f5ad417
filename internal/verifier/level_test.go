package verifier

import (
	"testing"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
)

func TestDuties(t *testing.T) {
	equal(t, "sealed", DutiesOf(&problem.Problem{Level: problem.Sealed}), Duties{})
	equal(t, "sealed GPU", DutiesOf(&problem.Problem{Level: problem.Sealed, GPU: true}), Duties{Recheck: true, SharesDevice: true, HoldsGPU: true})
	equal(t, "audited", DutiesOf(&problem.Problem{Level: problem.Audited, GPU: true}), Duties{Recheck: true, SharesDevice: true})
}

func TestOnlyALevelThatAsksForARecheckHasOne(t *testing.T) {
	r := ready(t, vectorProblem(100), doubling(ms))
	r.result(doubling(ms))
	_, err := r.recheck()
	expectFault(t, err, finding{0, report.VerifierFailed, report.StageTiming, "", "the sealed level has no recheck"})
}
