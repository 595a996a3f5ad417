package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/image"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// bench is the trusted half of an evaluation: the verifier, the reference and the
// arenas. It serves one candidate after another until something goes wrong with it.
type bench struct {
	*lane
	dir       string
	arenas    [2]*arena.File
	verifier  *sandbox.Task
	client    *verifier.Client
	reference *worker
	user      *userVerifier // nil unless the spec has one
	tested    bool
	served    int
	undo      undo
}

// startVerifier needs no build and no exclusive lease. The caller must close b in any case.
func (b *bench) startVerifier(ctx context.Context) *setback {
	if err := b.launchVerifier(ctx); err != nil {
		return hostSetback(report.StageStart, err)
	}
	limits := b.policy.Limits
	setup := verifier.Setup{Problem: b.problem, WindowTimeout: limits.Run.Timeout, WarmUpTimeout: limits.Build.Timeout}
	if err := b.client.Open(ctx, setup, b.arenas[problem.Reference].File, b.arenas[problem.Candidate].File); err != nil {
		return b.fail(err)
	}
	return nil
}

func (b *bench) launchVerifier(ctx context.Context) (err error) {
	if b.dir, err = b.session.NewDir(nil); err != nil {
		return err
	}
	b.undo.add(func() { _ = os.RemoveAll(b.dir) })
	for side, dir := range b.dirs {
		if b.arenas[side], err = arena.Create(filepath.Join(dir, language.Arena), verifier.ArenaSize(&b.problem)); err != nil {
			return err
		}
		b.undo.add(b.arenas[side].Remove)
	}
	listener, socket, err := listen(b.dir)
	if err != nil {
		return err
	}
	defer listener.Close()
	mounts := []specs.Mount{sandbox.ReadOnly(socket, image.VerifierSocket)}
	if b.spec.Problem.HasChecker {
		exchange := filepath.Join(b.dir, "exchange")
		if err := cmp.Or(files.Mkdir(exchange, policy.Verifier.UID()), b.startUserVerifier(ctx, exchange)); err != nil {
			return err
		}
		mounts = append(mounts, sandbox.Writable(exchange, verifier.ExchangeDir))
	}
	b.verifier, err = b.session.Start(ctx, sandbox.TaskSpec{
		Role: policy.Verifier, Runtime: policy.Runc, CPUs: []int{b.timed.Verifier}, Root: b.verifierRoot,
		Limits: policy.Limits{Memory: policy.Size(verifier.MemoryNeeded(&b.problem)), Pids: 64, Log: 1 << 20},
		Mounts: mounts,
		Args:   []string{image.VerifierBinary, verifier.Command, image.VerifierSocket},
		Env:    []string{"GODEBUG=asyncpreemptoff=1"}, // no signals while it polls
	})
	if err != nil {
		return err
	}
	go func(task *sandbox.Task) {
		select {
		case <-task.Done():
		case <-ctx.Done():
		}
		_ = listener.Close()
	}(b.verifier)
	_ = listener.SetDeadline(time.Now().Add(2 * time.Minute))
	conn, err := listener.AcceptUnix()
	if err != nil {
		o, _ := b.close()
		return fmt.Errorf("the verifier %s before it connected: %s", describeExit(o.Status), lastLine(o.Log))
	}
	b.client = verifier.NewClient(conn, b.user.rule)
	return nil
}

// listen goes through a descriptor, as dir's own path may be too long for a socket's.
func listen(dir string) (*net.UnixListener, string, error) {
	handle, err := os.Open(dir)
	if err != nil {
		return nil, "", err
	}
	defer handle.Close()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/socket", handle.Fd())})
	if err != nil {
		return nil, "", err
	}
	listener.SetUnlinkOnClose(false)
	path := filepath.Join(dir, "socket")
	if err := os.Chown(path, policy.Verifier.UID(), policy.Verifier.UID()); err != nil {
		return nil, "", errors.Join(err, listener.Close())
	}
	return listener, path, os.Chmod(path, 0o600)
}

// startReference also tests the spec, the first time. It needs the lane's lease.
func (b *bench) startReference(ctx context.Context, j *job) *setback {
	if b.tested {
		if err := b.client.Wipe(ctx, problem.Reference); err != nil {
			return b.fail(err)
		}
	}
	var err error
	if b.reference, err = b.takeWorker(ctx, problem.Reference, j); err == nil {
		j.workers[problem.Reference] = nil
		err = b.reference.start(ctx, b.referenceArtifact(), b.timed.Workers)
	}
	if err != nil {
		return b.blameStart(err)
	}
	if err = b.client.Attach(ctx, b.reference.handle); err == nil && !b.tested {
		err = b.client.SelfTest(ctx)
	}
	if b.tested = true; err != nil {
		return b.fail(err)
	}
	return nil
}

// dropReference ends the reference, so that it holds no GPU context. The verifier keeps what it has learned.
func (b *bench) dropReference() {
	if b != nil && b.reference != nil {
		b.reference.close()
		b.reference = nil
	}
}

// evaluate judges one candidate, and sets j.result unless there is a setback. It needs the lane's lease.
func (b *bench) evaluate(ctx context.Context, j *job, seed problem.Seed) *setback {
	if b.served++; b.served > 1 {
		if err := b.client.Wipe(ctx, problem.Candidate); err != nil {
			return b.fail(err)
		}
	}
	w, err := b.takeWorker(ctx, problem.Candidate, j)
	if err == nil {
		err = w.start(ctx, j.artifact, b.timed.Workers)
	}
	if err != nil {
		j.discard()
		b.close()
		return b.blameStart(err)
	}
	j.result, err = b.client.Evaluate(ctx, w.handle, seed)
	var lapsed error
	if err == nil {
		lapsed = errors.Join(w.task.Verify(), b.reference.task.Verify())
	}
	outcome := w.task.Stop()
	if outcome.PeakMemory > 0 {
		j.record.PeakMemoryBytes = &outcome.PeakMemory
	}
	for phrase, warning := range b.plan.Workers[problem.Candidate].Warnings {
		if strings.Contains(outcome.Log, phrase) {
			j.record.Warn(warning)
		}
	}

	found := findingAbout(problem.Candidate, err)
	outcome.Log = language.Relabel(outcome.Log, b.spec.Source, j.source.Main)
	s := blameWorker(found, outcome, b.policy.Limits.Run)
	switch {
	case b.arenas[problem.Candidate].Disturbed():
		b.close()
		s = &setback{reason: report.Tampered, message: "resized or rewrote the file of its arena", failure: report.Failure{Stage: report.StageTiming}}
		if found != nil {
			s.failure = report.Failure{Stage: found.Failure.Stage, Case: found.Failure.Case}
		}
		return s.withLog(outcome.Log)
	case err != nil && found == nil:
		if s = b.fail(err); b.spec.Problem.Level == problem.Audited && s.reason == report.ReferenceFailed && !j.impostor {
			s.beside, s.transient = true, true
		}
		return s
	case s != nil && s.transient:
		b.close()
		return s
	case s != nil:
		return s
	case lapsed != nil:
		b.close()
		return hostSetback(report.StageTiming, lapsed)
	case b.spec.Problem.Level == problem.Audited && !j.impostor && (j.result.Suspect || j.result.Reason.Verdict() == report.Keep):
		return b.recheck(ctx, j.result)
	}
	return nil
}

// recheck times the reference again with the candidate dead. Freezing does not stop
// a kernel that a candidate left running on the GPU.
func (b *bench) recheck(ctx context.Context, result *verifier.Result) *setback {
	slow, err := b.client.Recheck(ctx)
	if err != nil {
		return b.fail(err)
	}
	s := &setback{reason: report.Disturbed, failure: report.Failure{Stage: report.StageTiming}}
	decisive := result.Reason.Verdict() == report.Keep && *result.Estimate.Low/slow.WithCandidate < b.spec.Problem.MinSpeedup
	switch {
	case slow.WithCandidate > 1.5 || decisive && slow.WithCandidate > 1.05:
		s.accuses = slow.WithCandidate > 1.2
		s.message = fmt.Sprintf("the reference was %.2f times slower while the candidate lived than once it was killed", slow.WithCandidate)
	case result.Suspect && slow.Lasting > 2:
		s.message = fmt.Sprintf("the reference has become %.2f times slower, even with the candidate killed", slow.Lasting)
	default:
		return nil
	}
	return s
}

// fail closes the bench, and explains an error from the verifier that is no candidate's fault.
func (b *bench) fail(err error) *setback {
	served := b.served
	verifierEnd, referenceEnd := b.close()
	if found := findingAbout(problem.Reference, err); found != nil {
		s := blameWorker(found, referenceEnd, b.policy.Limits.Run).ofReference()
		s.transient = s.transient || served > 1 // it may have worn out, by leaking or printing
		return s
	}
	s := &setback{reason: report.VerifierFailed, message: err.Error(), failure: report.Failure{Stage: report.StageTiming}, transient: true}
	if f, ok := errors.AsType[*verifier.Fault](err); ok {
		s.reason, s.hint, s.failure, s.transient = f.Reason, f.Hint, f.Failure, f.Reason != report.SpecRefused
	} else if failed, ok := errors.AsType[*rulingFailed](err); ok {
		s.transient = false
		return s.withLog(failed.log)
	} else if verifierEnd.Err != nil {
		s.message += ": " + fault.Describe(verifierEnd.Err)
	}
	return s.withLog(verifierEnd.Log)
}

func (b *bench) closed() bool { return b.verifier == nil }

// close may be repeated.
func (b *bench) close() (verifierEnd, referenceEnd problem.Outcome) {
	var both sync.WaitGroup
	if b.client != nil {
		b.client.Close()
	}
	if b.verifier != nil {
		both.Go(func() { verifierEnd = b.verifier.Close() })
	}
	if b.reference != nil {
		referenceEnd = b.reference.close()
	}
	both.Wait()
	b.verifier, b.reference = nil, nil
	b.undo.run()
	return verifierEnd, referenceEnd
}
