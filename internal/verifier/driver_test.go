package verifier

import (
	"errors"
	"testing"
	"time"
	"unsafe"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
)

// lateCall is a call that comes after the warm-up of a candidate that takes 1 ms.
const lateCall = 30

func TestWorkersThatMisbehave(t *testing.T) {
	broken := errors.New("no such device")
	for name, c := range map[string]struct {
		act     func(*fakeWorker)
		side    problem.Side
		reason  report.Reason
		message string
	}{
		"crashes":          {func(w *fakeWorker) { w.dead = true }, problem.Candidate, report.Crashed, ""},
		"hangs":            {func(w *fakeWorker) { w.hung = true }, problem.Candidate, report.Timeout, "200ms"},
		"cannot be frozen": {func(w *fakeWorker) { w.unfreezable = true }, problem.Candidate, report.Timeout, "200ms"},
		"complains":        {func(w *fakeWorker) { w.complain("y has shape [1]") }, problem.Candidate, report.WrongOutput, "y has shape [1]"},
		"edits its header": {func(w *fakeWorker) { w.header.poison++ }, problem.Candidate, report.Tampered, "overwrote the header of its arena"},
		"forges its answer": {
			func(w *fakeWorker) { w.header.done, w.hung = 1, true },
			problem.Candidate, report.Tampered, "overwrote the header of its arena",
		},
		// A freezer that fails is not the fault of a worker that still lives.
		"thawing fails":  {func(w *fakeWorker) { w.thawErr = broken }, 0, report.VerifierFailed, "drive the freezer: no such device"},
		"freezing fails": {func(w *fakeWorker) { w.freezeErr = broken }, 0, report.VerifierFailed, "drive the freezer: no such device"},
		"reading fails":  {func(w *fakeWorker) { w.frozenErr = broken }, 0, report.VerifierFailed, "drive the freezer: no such device"},
	} {
		for _, level := range []problem.Level{problem.Sealed, problem.Audited} {
			t.Run(name+"/"+string(level), func(t *testing.T) {
				p := vectorProblem(100)
				p.Level = level
				r := ready(t, p, doubling(ms))
				err := r.failure(doubling(ms).on(arena.Call, func(w *fakeWorker) {
					if w.calls > lateCall {
						c.act(w)
					}
				}))
				f := expectFault(t, err, finding{c.side, c.reason, report.StageTiming, "n=100", c.message})
				if c.reason == report.Timeout {
					equal(t, "limit", *f.Failure.Limit, "limits.run.timeout")
				}
				equal(t, "the next candidate", r.result(doubling(500*us)).Reason, report.Faster)
			})
		}
	}
}

func TestAFreezerThatWentWithItsTaskMeansACrash(t *testing.T) {
	r := ready(t, vectorProblem(100), doubling(ms))
	r.reference().dead, r.reference().thawErr = true, errors.New("no such device")
	expectFault(t, r.failure(doubling(ms)), finding{problem.Reference, report.Crashed, report.StageWarmUp, "n=100", ""})
}

func TestOnlyTheFirstCallsGetTheBuildTimeout(t *testing.T) {
	r := ready(t, vectorProblem(100), doubling(ms))
	compiles := doublingThen(500*us, func(c *call, _, _ []float32) {
		if c.worker.calls == 0 {
			c.spend(2 * windowTimeout)
		}
	})
	equal(t, "reason", r.result(compiles).Reason, report.Faster)

	f := expectFault(t, r.failure(doubling(2*warmUpTimeout)), finding{problem.Candidate, report.Timeout, report.StageWarmUp, "n=100", "500ms"})
	equal(t, "limit", *f.Failure.Limit, "limits.build.timeout")

	loadsForEver := doubling(ms).on(arena.Load, func(w *fakeWorker) { w.hung = true })
	f = expectFault(t, r.failure(loadsForEver), finding{problem.Candidate, report.Timeout, report.StageLoad, "", "200ms"})
	equal(t, "limit", *f.Failure.Limit, "limits.run.timeout")
}

// slowPeer is a peer and a clock that allocate nothing. It answers 10 ms after each thaw.
type slowPeer struct {
	header   *header
	now, due time.Duration
}

func (a *slowPeer) Now() time.Duration {
	a.now += ms / 4
	if a.now > a.due {
		a.header.done = a.header.token
	}
	return a.now
}

func (a *slowPeer) Thaw() error {
	a.due = a.now + 10*ms
	a.header.done = 0
	return nil
}

func (*slowPeer) Usage() (used, waited time.Duration) { return 0, 0 }
func (*slowPeer) Freeze() error                       { return nil }
func (*slowPeer) Frozen() (bool, error)               { return true, nil }
func (*slowPeer) Gone(time.Duration) bool             { return false }

func TestNothingIsAllocatedOnTheClock(t *testing.T) {
	_, a := newArena(t, arena.HeaderSize)
	worker := &slowPeer{header: (*header)(unsafe.Pointer(&a.Data[0]))}
	d := &driver{arena: a, peer: worker, clock: worker}
	allocations := testing.AllocsPerRun(10, func() {
		elapsed, err := d.run(arena.Request{Op: arena.Call}, limit{timeout: time.Second})
		if err != nil || elapsed < 10*ms {
			t.Fatal(elapsed, err)
		}
	})
	equal(t, "allocations", allocations, 0)
}

func TestARunnerThatDiesBeforeItStarts(t *testing.T) {
	r := ready(t, vectorProblem(100), doubling(ms))
	files := r.start(problem.Candidate, doubling(ms))
	r.candidate().header.done, r.candidate().dead = 0, true
	_, err := r.client.Evaluate(t.Context(), files, testSeed)
	expectFault(t, err, finding{problem.Candidate, report.Crashed, report.StageStart, "", ""})
}
