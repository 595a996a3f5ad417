package fake

import (
	"context"
	"fmt"
	"os"

	"github.com/kbench-dev/kbench/internal/lane"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// Evaluation is one candidate's time with the verifier.
type Evaluation struct {
	Problem              problem.Problem
	Sizes                verifier.Sizes
	Seed                 problem.Seed
	Candidate, Reference *Task
	Arena                *os.File // the candidate's
}

// Faster returns the result of a candidate that is twice as fast.
func Faster() *verifier.Result {
	return &verifier.Result{
		Reason: report.Faster, Message: "twice as fast", Cases: []report.Case{{Name: "default"}},
		Estimate: report.Estimate{Speedup: new(2.0), Low: new(1.9), High: new(2.1)},
	}
}

// Finding returns the verifier's error about a worker in the case "default".
func Finding(side problem.Side, reason report.Reason, message string) error {
	return &verifier.Fault{Side: side, Reason: reason, Message: message, Failure: report.Failure{Stage: report.StageTiming, Case: new("default")}}
}

// scriptedVerifier answers through its sandbox's hooks, and refuses requests that are out of order.
type scriptedVerifier struct {
	sandbox *Sandbox
	setup   verifier.Setup
	hasGPU  bool
	onGPU   bool // it has a context
	arenas  [2]*os.File
	used    [2]bool // the arena has had a worker since it was wiped
	tested  bool
}

func (s *Sandbox) StartVerifier(_ context.Context, spec lane.VerifierSpec) (lane.Verifier, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.verifiers++
	return &scriptedVerifier{sandbox: s, hasGPU: spec.Devices != nil}, nil
}

func (v *scriptedVerifier) Open(_ context.Context, setup verifier.Setup, reference, candidate *os.File) error {
	v.setup, v.arenas = setup, [2]*os.File{reference, candidate}
	return nil
}

// workers returns those that can reach a side's arena.
func (v *scriptedVerifier) workers(side problem.Side) []*Task {
	return v.sandbox.Tasks(func(t *Task) bool { return t.has(v.arenas[side]) })
}

func (v *scriptedVerifier) attach(side problem.Side) error {
	if n := len(v.workers(side)); n != 1 || v.used[side] {
		return fmt.Errorf("side %d has %d workers, and its arena's use is %t", side, n, v.used[side])
	}
	v.used[side] = true
	return nil
}

func (v *scriptedVerifier) Attach(context.Context, verifier.Worker) error {
	holdsGPU := verifier.DutiesOf(&v.setup.Problem).HoldsGPU
	if holdsGPU != v.hasGPU {
		return fmt.Errorf("the verifier needs the GPU: %t, and has it: %t", holdsGPU, v.hasGPU)
	}
	v.setContext(holdsGPU)
	if v.sandbox.OnAttach != nil {
		if err := v.sandbox.OnAttach(v.setup); err != nil {
			return err
		}
	}
	return v.attach(problem.Reference)
}

func (v *scriptedVerifier) setContext(onGPU bool) {
	if onGPU && !v.onGPU {
		v.sandbox.Contexts.Add(1)
	} else if v.onGPU && !onGPU {
		v.sandbox.Contexts.Add(-1)
	}
	v.onGPU = onGPU
}

func (v *scriptedVerifier) Release(context.Context) error {
	if !v.sandbox.ContextsLinger {
		v.setContext(false)
	}
	return nil
}

func (v *scriptedVerifier) Wipe(_ context.Context, side problem.Side) error {
	if len(v.workers(side)) > 0 {
		return fmt.Errorf("the arena of side %d was wiped under a living worker", side)
	}
	v.used[side] = false
	return nil
}

func (v *scriptedVerifier) SelfTest(ctx context.Context) (*verifier.Proof, error) {
	reference := v.workers(problem.Reference)[0]
	v.sandbox.record("test " + reference.Code())
	v.tested = true
	var proof *verifier.Proof
	if verifier.DutiesOf(&v.setup.Problem).HoldsGPU {
		proof = &verifier.Proof{}
	}
	if v.sandbox.OnSelfTest == nil {
		return proof, nil
	}
	return proof, v.sandbox.OnSelfTest(ctx, reference)
}

func (v *scriptedVerifier) Evaluate(ctx context.Context, _ verifier.Worker, seed problem.Seed) (*verifier.Result, error) {
	if err := v.attach(problem.Candidate); err != nil || !v.tested {
		return nil, fmt.Errorf("tested is %t: %w", v.tested, err)
	}
	e := Evaluation{v.setup.Problem, v.setup.Sizes, seed, v.workers(problem.Candidate)[0], v.workers(problem.Reference)[0], v.arenas[problem.Candidate]}
	v.sandbox.record("time " + e.Candidate.Code())
	if v.sandbox.OnEvaluate == nil {
		return Faster(), nil
	}
	return v.sandbox.OnEvaluate(ctx, e)
}

// Check takes its findings from the same hook as Evaluate.
func (v *scriptedVerifier) Check(ctx context.Context, w verifier.Worker, seed problem.Seed) (*verifier.Result, error) {
	if _, err := v.Evaluate(ctx, w, seed); err != nil {
		return nil, err
	}
	return &verifier.Result{Reason: report.Correct, Message: "not timed"}, nil
}

func (v *scriptedVerifier) Recheck(context.Context) (verifier.Slowdown, error) {
	if n := len(v.workers(problem.Candidate)); n > 0 {
		return verifier.Slowdown{}, fmt.Errorf("%d candidates are alive in a recheck", n)
	}
	if v.sandbox.OnRecheck == nil {
		return verifier.Slowdown{WithCandidate: 1, Lasting: 1}, nil
	}
	return v.sandbox.OnRecheck(), nil
}

func (v *scriptedVerifier) Favour(bool) {}

func (v *scriptedVerifier) Close() problem.Outcome {
	v.setContext(false)
	v.sandbox.mu.Lock()
	defer v.sandbox.mu.Unlock()
	v.sandbox.verifiers--
	return problem.Outcome{}
}
