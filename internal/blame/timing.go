package blame

import (
	"errors"
	"fmt"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/gpu"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// Evidence is all that the host knows after one candidate's time with the verifier.
type Evidence struct {
	Err       error // what the verifier returned
	Candidate End
	// ArenaDisturbed means that the candidate's arena was changed as a file, and not as memory.
	ArenaDisturbed bool
	// Lapsed is set if a worker's limits were no longer in force afterwards.
	Lapsed error
	// Bench is needed only if Err is set and does not concern the candidate.
	Bench Bench
	// CouldReachReference means that the candidate shared a device with the reference, and was no copy of it.
	CouldReachReference bool
	Limits              policy.Limits
}

// Bench is how the verifier and the reference ended.
type Bench struct {
	Verifier  problem.Outcome
	Reference End
	Served    int // the candidates that they have had, with the present one
}

// Of returns nil if the verifier's result can be believed.
func Of(e Evidence) *Setback {
	found := findingAbout(problem.Candidate, e.Err)
	if e.ArenaDisturbed {
		s := &Setback{Reason: report.Tampered, Message: "resized or rewrote the file of its arena", Failure: report.Failure{Stage: report.StageTiming}}
		if found != nil {
			s.Failure = report.Failure{Stage: found.Failure.Stage, Case: found.Failure.Case}
		}
		return s.withLog(e.Candidate.Outcome.Log)
	}
	if e.Err != nil && found == nil {
		s := OfBench(e.Err, e.Bench, e.Limits)
		// No candidate can print, fork or allocate in the reference's task. A fast one only gets it more calls.
		woreOut := e.Bench.Reference.Outcome.Exceeded != ""
		if e.CouldReachReference && s.Reason == report.ReferenceFailed && !woreOut {
			s.Kind = ReferenceFailedBeside
		}
		return s
	}
	if s := worker(found, e.Candidate, e.Limits); s != nil {
		return s
	}
	if e.Lapsed != nil {
		return Host(report.StageTiming, e.Lapsed)
	}
	return nil
}

// ConcernsCandidate reports whether err is the verifier's finding against the candidate.
func ConcernsCandidate(err error) bool { return findingAbout(problem.Candidate, err) != nil }

func findingAbout(side problem.Side, err error) *verifier.Fault {
	if f, ok := errors.AsType[*verifier.Fault](err); ok && f.Side == side && f.Reason.Verdict() == report.Reject {
		return f
	}
	return nil
}

// CheckerFailed is the error of a spec's `verifier` command that gave no ruling.
type CheckerFailed struct{ Cause, Log string }

func (c *CheckerFailed) Error() string { return "the spec's verifier " + c.Cause }

// OfBench explains an error from the verifier that is no candidate's fault.
func OfBench(err error, b Bench, limits policy.Limits) *Setback {
	if found := findingAbout(problem.Reference, err); found != nil {
		s := OfReference(worker(found, b.Reference, limits))
		if b.Served > 1 { // it may have worn out, by leaking or printing
			s.Kind = Transient
		}
		return s
	}
	s := &Setback{Reason: report.VerifierFailed, Message: err.Error(), Failure: report.Failure{Stage: report.StageTiming}, Kind: Transient}
	if f, ok := errors.AsType[*verifier.Fault](err); ok {
		s.Reason, s.Hint, s.Failure = f.Reason, f.Hint, f.Failure
		if f.Reason == report.SpecRefused {
			s.Kind = Settled
		}
	} else if failed, ok := errors.AsType[*CheckerFailed](err); ok {
		s.Kind = Settled
		return s.withLog(failed.Log)
	} else if b.Verifier.Err != nil {
		s.Message += ": " + fault.Describe(b.Verifier.Err)
	}
	return s.withLog(b.Verifier.Log)
}

// OfRecheck compares a result with the reference's speed once the candidate was killed.
// It returns nil if the result stands.
func OfRecheck(result *verifier.Result, slow verifier.Slowdown, minSpeedup float64) *Setback {
	s := &Setback{Reason: report.Disturbed, Failure: report.Failure{Stage: report.StageTiming}}
	keptOnlyForThat := result.Reason.Verdict() == report.Keep && *result.Estimate.Low/slow.WithCandidate < minSpeedup
	switch {
	case slow.WithCandidate > 1.5 || keptOnlyForThat && slow.WithCandidate > 1.05:
		s.Message = fmt.Sprintf("the reference was %.2f times slower while the candidate lived than once it was killed", slow.WithCandidate)
		if slow.WithCandidate > 1.2 {
			s.Kind = ReferenceSlowedBeside
		}
	case result.Suspect && slow.Lasting > 2:
		s.Message = fmt.Sprintf("the reference has become %.2f times slower, even with the candidate killed", slow.Lasting)
	default:
		return nil
	}
	return s
}

// Company is who else was on a GPU during a timing.
type Company int

// The kinds of company.
const (
	Alone Company = iota
	// Desktop is there in every try, so it cannot excuse a fault for good.
	Desktop
	// Intruder is a program that computed without the lease.
	Intruder
)

// OfGPU weighs trouble on the GPU against what the tasks showed, which may be nil.
func OfGPU(trouble *gpu.Trouble, company Company, shown *Setback) *Setback {
	s := &Setback{Reason: report.Disturbed, Message: trouble.Message, Failure: report.Failure{Stage: report.StageTiming}}
	if shown != nil {
		s.Failure = shown.Failure
	}
	// The driver does not say whose code faulted.
	isOurs := trouble.Kind == gpu.Application && company != Intruder
	switch {
	case trouble.Kind == gpu.Failed:
		s.Reason, s.Hint = report.GPUFailed, "this run will not use it again"
	case isOurs && shown != nil && shown.Reason.Verdict() == report.Error:
		return shown // the reference made the GPU fault
	case isOurs:
		s.Reason = report.Crashed
		if shown != nil {
			s.Message = shown.Message + "; " + trouble.Message
		}
		if company == Desktop {
			s.Kind = Doubtful
		}
	case shown != nil && (shown.Reason == report.WrongOutput || shown.Reason == report.Tampered):
		return shown // no neighbour could have caused that, unlike a timeout or a failed allocation
	case trouble.Kind == gpu.Application:
		s.Message += ", while another program was using it"
	}
	return s
}
