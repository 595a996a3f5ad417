package e2e

import (
	"os"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/cuda"
)

func TestProbeStartingCosts(t *testing.T) {
	probePart(t, time.Minute, func() {
		timed := func(what string, step func()) {
			began := time.Now()
			step()
			t.Logf("%s: %s", what, time.Since(began).Round(10*time.Microsecond))
		}
		var v probeVerifier
		timed("making the verifier's first context, with its PTX compiled", func() { v = openProbeVerifier(t) })
		timed("destroying it", func() { must(t, v.Close()) })
		timed("making the next, as each lease does", func() { v = openProbeVerifier(t) })

		size := scaleOfProbe().largeArena
		t.Logf("the arena has %d MiB", size>>20)
		var w *probeWorker
		timed("starting a worker", func() { w = startProbeWorker(t, size) })
		var file *os.File
		timed("making and exporting its arena", func() { file = w.export() })
		defer file.Close()
		var arena cuda.Span
		timed("mapping that in the verifier", func() {
			var err error
			arena, err = v.Import(file, size)
			must(t, err)
		})

		// The worker writes ones to the arena's far end.
		w.do("upload", 1)
		w.do("finish", 0)
		last := []byte{0}
		must(t, v.Read(last, arena.Address+uint64(size)-1))
		if last[0] != 1 {
			t.Errorf("the verifier reads %d where the worker wrote 1", last[0])
		}
		timed("unmapping it", func() { must(t, v.Free(arena)) })
	})
}

func TestProbeRates(t *testing.T) {
	probePart(t, time.Minute, func() {
		size := scaleOfProbe().rateBytes
		v := openProbeVerifier(t)
		inputs, own := v.drawn(size), v.drawn(size)
		w, imported := v.startWorker(size)
		w.freeze()
		for _, work := range []struct {
			name string
			on   func(cuda.Span)
		}{
			{"fill", func(s cuda.Span) { v.fill(s, inputs) }},
			{"compare", func(s cuda.Span) { v.expectEqual(s, inputs) }},
			{"draw", v.draw},
			{"digest", func(s cuda.Span) { v.digest(s) }},
		} {
			onImported := v.bestRate(imported, work.on)
			onOwn := v.bestRate(own, work.on)
			t.Logf("%s of %d KiB: %.1f GB/s on imported memory, and %.1f on cuMemAlloc's (%.3fx)",
				work.name, size>>10, onImported, onOwn, onImported/onOwn)
		}
		if v.digest(imported) != v.digest(inputs) {
			t.Error("the same values have another digest in imported memory")
		}
	})
}

// bestRate is in GB of the span each second, by the GPU's timer. The heartbeat runs meanwhile, as around a window.
func (v probeVerifier) bestRate(s cuda.Span, work func(cuda.Span)) float64 {
	best := 0.0
	for range scaleOfProbe().rateRepeats {
		beat := v.watched(func() { work(s) })
		best = max(best, float64(s.Size)/float64(beat.End-beat.Start))
	}
	return best
}
