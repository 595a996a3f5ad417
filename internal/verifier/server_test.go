package verifier

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
)

func TestANewReferenceNeedsNoSecondSelfTest(t *testing.T) {
	r := ready(t, vectorProblem(100), doubling(5*ms))
	must(t, r.client.Attach(t.Context(), r.start(problem.Reference, doubling(ms))))
	closeEnough := doublingThen(500*us, func(_ *call, _, y []float32) { y[0] *= 1.00001 })
	expectResult(t, r.result(closeEnough), report.Faster, twiceAsFast)
}

func TestWipeLeavesNothingForTheNextCandidate(t *testing.T) {
	r := ready(t, vectorProblem(100), doubling(ms))
	r.result(doubling(ms))
	firstTrace := func() int {
		return slices.IndexFunc(r.arenas[problem.Candidate].Data, func(b byte) bool { return b != 0 })
	}
	equal(t, "before", firstTrace(), 0)
	must(t, r.client.Wipe(t.Context(), problem.Candidate))
	equal(t, "after", firstTrace(), -1)
}

func TestATruncatedArenaIsBlamedOnItsWorker(t *testing.T) {
	r := ready(t, vectorProblem(100), doubling(ms))
	truncates := doubling(ms).on(arena.Load, func(*fakeWorker) {
		if err := r.files[problem.Candidate].Truncate(arena.HeaderSize); err != nil {
			t.Error(err)
		}
	})
	expectFault(t, r.failure(truncates), finding{problem.Candidate, report.Tampered, report.StageWarmUp, "n=100", "truncated its arena"})
}

func TestAnyOtherPanicIsTheVerifiersFailure(t *testing.T) {
	r := ready(t, vectorProblem(100), doubling(ms))
	// The fake worker runs on the server's goroutine.
	f, ok := errors.AsType[*Fault](r.failure(code{entry: func(*call) { panic("a bug") }}))
	if !ok {
		t.Fatal("no fault")
	}
	equal(t, "reason", f.Reason, report.VerifierFailed)
	equal(t, "message", f.Message[:len("a bug\ngoroutine")], "a bug\ngoroutine")
}

func TestTheClientReportsALostVerifier(t *testing.T) {
	hostEnd, serverEnd := socketPair(t)
	must(t, serverEnd.CloseWrite())
	_, err := NewClient(hostEnd, nil).SelfTest(t.Context())
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	const prefix = "the verifier stopped answering: "
	equal(t, "message", err.Error()[:len(prefix)], prefix)
}

func TestCancellingEndsARequest(t *testing.T) {
	hostEnd, _ := socketPair(t)
	interrupted := errors.New("interrupted")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(interrupted)
	_, err := NewClient(hostEnd, nil).SelfTest(ctx)
	equal(t, "error", err, interrupted)
}

func TestAnOversizedMessageEndsTheServer(t *testing.T) {
	hostEnd, serverEnd := socketPair(t)
	_, err := hostEnd.Write([]byte{0xff, 0xff, 0xff, 0xff})
	must(t, err)
	equal(t, "error", newServer(serverEnd, machine{}).serve().Error(), "malformed message")
}

// Serve uses the real clock and the real peer. A plain file stands in for the
// freezer: as on cgroup v1, it reads as what was last written to it.
func TestServeDrivesAFreezerAndSeesATaskEnd(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	must(t, err)
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		served <- Serve(socket)
		_ = listener.Close()
	}()
	conn, err := listener.AcceptUnix()
	must(t, err)
	client := NewClient(conn, nil)
	defer client.Close()

	p := vectorProblem(100)
	referenceFile, referenceArena := newArena(t, SizesOf(p, 0).Arena)
	candidateFile, _ := newArena(t, SizesOf(p, 0).Arena)
	must(t, client.Open(t.Context(), Setup{Problem: *p, Sizes: SizesOf(p, 0), WindowTimeout: time.Minute, WarmUpTimeout: time.Minute}, referenceFile, candidateFile))

	freezer, err := os.Create(filepath.Join(t.TempDir(), "freezer.state"))
	must(t, err)
	alive, life, err := os.Pipe()
	must(t, err)
	defer life.Close()
	files := Worker{FreezerControl: freezer, FreezerState: freezer, Alive: alive, Usage: freezer, Waiting: freezer}
	defer files.Close()
	state := func() string {
		text, _ := os.ReadFile(freezer.Name()) // a failure shows as the wrong state
		return string(text)
	}

	h := (*header)(unsafe.Pointer(&referenceArena.Data[0]))
	h.done = arena.Started
	attached := make(chan error, 1)
	go func() { attached <- client.Attach(t.Context(), files) }()
	for state() != "THAWED" && len(attached) == 0 {
		time.Sleep(ms)
	}
	equal(t, "request", arena.Op(atomic.LoadUint64(&h.op)), arena.Load)
	atomic.StoreUint64(&h.done, atomic.LoadUint64(&h.token))
	must(t, <-attached)
	equal(t, "state", state(), "FROZEN")

	must(t, life.Close())
	_, err = client.SelfTest(t.Context())
	expectFault(t, err, finding{problem.Reference, report.Crashed, report.StageCheck, "n=100", ""})
	client.Close()
	must(t, <-served)
}
