package e2e

import (
	"runtime"
	"testing"

	"github.com/kbench-dev/kbench/internal/cuda"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// probeScale is how much the probe does.
type probeScale struct {
	repeats                int // of an empty window, and of an idle fill
	arena, largeArena      int // in bytes
	rateBytes, rateRepeats int
}

func scaleOfProbe() probeScale {
	if onHardware() {
		return probeScale{repeats: 1000, arena: 256 << 20, largeArena: 16 << 30, rateBytes: 4 << 30, rateRepeats: 5}
	}
	return probeScale{repeats: 5, arena: 64 << 10, largeArena: 4 << 20, rateBytes: 64 << 10, rateRepeats: 1}
}

// probeVerifier is the verifier's side of the probe. Its methods end the test on an error.
type probeVerifier struct {
	*cuda.Context
	t *testing.T
}

func openProbeVerifier(t *testing.T) probeVerifier {
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	context, err := cuda.Open()
	must(t, err)
	t.Cleanup(func() { must(t, context.Close()) })
	return probeVerifier{context, t}
}

// startWorker returns a thawed worker, and the verifier's mapping of its arena.
func (v probeVerifier) startWorker(arenaSize int) (*probeWorker, cuda.Span) {
	w := startProbeWorker(v.t, arenaSize)
	file := w.export()
	defer file.Close()
	arena, err := v.Import(file, arenaSize)
	must(v.t, err)
	return w, arena
}

// watched runs the heartbeat beside some work.
func (v probeVerifier) watched(work func()) cuda.Beat {
	must(v.t, v.Watch())
	work()
	beat, err := v.EndWatch()
	must(v.t, err)
	return beat
}

// draw queues the drawing of normal values, which are the same each time.
func (v probeVerifier) draw(to cuda.Span) {
	normal := &cuda.Draw{Type: tensor.Float32, Fill: tensor.Fill{Kind: tensor.Normal, Scale: 1}}
	v.place(cuda.Run{To: to.Address, Stride: to.Size, Bytes: to.Size, Count: 1, Draw: normal})
}

// fill queues what precedes a window: a copy of inputs that were drawn earlier.
func (v probeVerifier) fill(to, from cuda.Span) {
	v.place(cuda.Run{To: to.Address, Stride: to.Size, Bytes: to.Size, Count: 1, From: from.Address})
}

func (v probeVerifier) place(run cuda.Run) {
	const poison = 0xff
	must(v.t, v.Place([]cuda.Run{run}, poison, [32]byte{}))
}

// drawn returns the verifier's own memory, with the values of draw.
func (v probeVerifier) drawn(size int) cuda.Span {
	span, err := v.Allocate(size)
	must(v.t, err)
	v.draw(span)
	must(v.t, v.Wait())
	return span
}

func (v probeVerifier) digest(s cuda.Span) uint64 {
	digests, err := v.Digest([]cuda.Array{probeFloats(s)}, [32]byte{})
	must(v.t, err)
	return digests[0]
}

func (v probeVerifier) expectEqual(got, want cuda.Span) {
	comparisons, err := v.Compare([]cuda.Pair{{Got: probeFloats(got), Want: probeFloats(want)}}, [32]byte{})
	must(v.t, err)
	if c := comparisons[0]; c.Wrong != 0 {
		v.t.Errorf("%d elements differ from their source, the first at %d", c.Wrong, c.First)
	}
}

func probeFloats(s cuda.Span) cuda.Array {
	return cuda.Array{Address: s.Address, Type: tensor.Float32, Shape: []int{s.Size / 4}}
}
