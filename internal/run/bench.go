package run

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/image"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// bench is the trusted half of an evaluation: the verifier, the reference and the
// arenas. It serves one candidate after another until something goes wrong with it.
type bench struct {
	*engine
	dir       string
	arenas    [2]*arena.File
	verifier  *sandbox.Task
	client    *verifier.Client
	reference *worker
	served    int
	undo      undo
}

// startVerifier needs no build and no exclusive lease. The caller must close b in any case.
func (b *bench) startVerifier(ctx context.Context, root sandbox.Root) *setback {
	if err := b.launchVerifier(ctx, root); err != nil {
		return hostSetback(report.StageStart, err)
	}
	limits := b.policy.Limits
	setup := verifier.Setup{Problem: b.spec.Problem, WindowTimeout: limits.Run.Timeout, WarmUpTimeout: limits.Build.Timeout}
	if err := b.client.Open(ctx, setup, b.arenas[verifier.Reference].File, b.arenas[verifier.Candidate].File); err != nil {
		return b.fail(err)
	}
	return nil
}

func (b *bench) launchVerifier(ctx context.Context, root sandbox.Root) (err error) {
	if b.dir, err = b.session.NewDir(nil); err != nil {
		return err
	}
	b.undo.add(func() { _ = os.RemoveAll(b.dir) })
	for side, dir := range b.workerDirs {
		if b.arenas[side], err = arena.Create(filepath.Join(dir, language.Arena), verifier.ArenaSize(&b.spec.Problem)); err != nil {
			return err
		}
		b.undo.add(b.arenas[side].Remove)
	}
	listener, socket, err := listen(b.dir)
	if err != nil {
		return err
	}
	defer listener.Close()
	b.verifier, err = b.session.Start(ctx, sandbox.TaskSpec{
		Role: policy.Verifier, Runtime: policy.Runc, CPUs: []int{b.timed.Verifier}, Root: root,
		Limits: policy.Limits{Memory: policy.Size(verifier.MemoryNeeded(&b.spec.Problem)), Pids: 64, Log: 1 << 20},
		Mounts: []specs.Mount{sandbox.ReadOnly(socket, image.VerifierSocket)},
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
	b.client = verifier.NewClient(conn)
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

// startReference tests the spec. It needs the timed CPUs.
func (b *bench) startReference(ctx context.Context, artifact files.Set) *setback {
	runner := files.Set{language.Runner: artifact[language.Runner]}
	err := errors.Join(runner.Write(b.workerDirs[verifier.Reference], 0), runner.Write(b.workerDirs[verifier.Candidate], 0))
	if err == nil {
		b.reference, err = b.newWorker(ctx, verifier.Reference, b.timed.Workers)
	}
	if err == nil {
		err = b.reference.start(ctx, artifact, b.timed.Workers)
	}
	if err != nil {
		return hostSetback(report.StageStart, err)
	}
	if err := b.client.SelfTest(ctx, b.reference.handle); err != nil {
		return b.fail(err)
	}
	return nil
}

// evaluate judges one candidate on the timed CPUs, and fills in r unless there is a setback.
func (b *bench) evaluate(ctx context.Context, j *job, seed verifier.Seed) *setback {
	if b.served++; b.served > 1 {
		if err := b.client.Wipe(ctx); err != nil {
			return b.fail(err)
		}
	}
	w, err := b.takeWorker(ctx, j)
	if err == nil {
		err = w.start(ctx, j.artifact, b.timed.Workers)
	}
	if err != nil {
		j.discard()
		b.close()
		return hostSetback(report.StageStart, err)
	}
	result, err := b.client.Evaluate(ctx, w.handle, seed)
	var lapsed error
	if err == nil {
		lapsed = errors.Join(w.task.Verify(), b.reference.task.Verify())
	}
	outcome := w.task.Stop()
	if outcome.PeakMemory > 0 {
		j.record.PeakMemoryBytes = &outcome.PeakMemory
	}

	found := findingAbout(verifier.Candidate, err)
	s := blameWorker(found, outcome, b.policy.Limits.Run)
	switch {
	case b.arenas[verifier.Candidate].Disturbed():
		b.close()
		s = &setback{reason: report.Tampered, message: "resized or rewrote the file of its arena", failure: report.Failure{Stage: report.StageTiming}}
		if found != nil {
			s.failure = report.Failure{Stage: found.Failure.Stage, Case: found.Failure.Case}
		}
		return s.withLog(outcome.Log)
	case err != nil && found == nil:
		return b.fail(err)
	case s != nil && s.transient:
		b.close()
		return s
	case s != nil:
		return s
	case lapsed != nil:
		b.close()
		return hostSetback(report.StageTiming, lapsed)
	}
	r := &j.record
	r.Conclude(result.Reason, result.Message)
	r.Correct, r.Estimate, r.Cases, r.Warnings = new(true), result.Estimate, result.Cases, append(r.Warnings, result.Warnings...)
	return nil
}

// takeWorker returns the sandbox that was made ahead for j, or else a new one.
func (b *bench) takeWorker(ctx context.Context, j *job) (_ *worker, err error) {
	if j.worker == nil || j.worker.task.Ended() {
		j.discard()
		j.worker, err = b.newWorker(ctx, verifier.Candidate, b.timed.Workers, surroundings(j.source)...)
	}
	return j.worker, err
}

// fail closes the bench, and explains an error from the verifier that is no candidate's fault.
func (b *bench) fail(err error) *setback {
	served := b.served
	verifierEnd, referenceEnd := b.close()
	if found := findingAbout(verifier.Reference, err); found != nil {
		s := blameWorker(found, referenceEnd, b.policy.Limits.Run).ofReference()
		s.transient = s.transient || served > 1 // it may have worn out, by leaking or printing
		return s
	}
	s := &setback{reason: report.VerifierFailed, message: err.Error(), failure: report.Failure{Stage: report.StageTiming}, transient: true}
	if f, ok := errors.AsType[*verifier.Fault](err); ok {
		s.reason, s.hint, s.failure, s.transient = f.Reason, f.Hint, f.Failure, f.Reason != report.SpecRefused
	} else if verifierEnd.Err != nil {
		s.message += ": " + fault.Describe(verifierEnd.Err)
	}
	return s.withLog(verifierEnd.Log)
}

func (b *bench) closed() bool { return b.verifier == nil }

// close may be repeated.
func (b *bench) close() (verifierEnd, referenceEnd sandbox.Outcome) {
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
