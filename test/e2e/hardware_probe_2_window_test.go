package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/cuda"
)

// emptyWindows times windows that have one empty kernel, between the verifier's two readings.
type emptyWindows struct {
	probeVerifier
	worker        *probeWorker
	inputs, arena cuda.Span
}

func TestProbeEmptyWindow(t *testing.T) {
	probePart(t, time.Minute, func() {
		const size = 64 << 10
		v := openProbeVerifier(t)
		e := emptyWindows{probeVerifier: v, inputs: v.drawn(size)}
		e.worker, e.arena = v.startWorker(size)
		e.measure("thawed and polling", e.polling)
		e.measure("with the kernel queued ahead", e.queuedAhead)
		e.worker.freeze()
		e.measure("with the thaw on the clock", e.thawing)

		// An evaluation always has one: the other side's worker.
		startProbeWorker(t, size).freeze()
		e.measure("with the thaw on the clock and a third context, as in kbench", e.thawing)
		e.worker.thaw()
		e.measure("thawed and polling, with a third context", e.polling)
	})
}

func (e emptyWindows) fillArena()   { e.fill(e.arena, e.inputs) }
func (e emptyWindows) digestArena() { e.digest(e.arena) }

func (e emptyWindows) polling() (filled, checked cuda.Beat) {
	filled = e.watched(e.fillArena)
	e.worker.do("call", 0)
	return filled, e.watched(e.digestArena)
}

// thawing takes the verifier's own steps, with signals for the freezer. The worker is frozen before and after.
func (e emptyWindows) thawing() (filled, checked cuda.Beat) {
	filled = e.watched(e.fillArena)
	e.worker.post("call", 0)
	e.worker.thaw()
	e.worker.await()
	checked = e.watched(func() {
		e.worker.startFreezing()
		e.digestArena()
	})
	e.worker.awaitFrozen()
	return filled, checked
}

// queuedAhead launches the kernel while the verifier still has the GPU.
func (e emptyWindows) queuedAhead() (filled, checked cuda.Beat) {
	filled = e.watched(func() {
		e.fillArena()
		e.worker.do("spin", 0)
		e.worker.post("finish", 0)
	})
	e.worker.await()
	return filled, e.watched(e.digestArena)
}

func (e emptyWindows) measure(how string, window func() (filled, checked cuda.Beat)) {
	var times []time.Duration
	withJumps := 0
	for range scaleOfProbe().repeats {
		began := time.Now()
		filled, checked := window()
		byClock := time.Since(began)
		byTimer := checked.Start - filled.End
		if byTimer <= 0 || byTimer > byClock {
			e.t.Fatalf("%s: the GPU's timer read %s, within %s by the host's clock", how, byTimer, byClock)
		}
		// kbench bills jumps too. A kernel that was queued ahead may have run in one.
		stolen := filled.Stolen + checked.Stolen
		if stolen > 0 {
			withJumps++
		}
		times = append(times, byTimer+stolen)
	}
	slices.Sort(times)
	least, median, rare := times[0], times[len(times)/2], times[len(times)*99/100]
	e.t.Logf("%s: least %s, median %s, 99th percentile %s; jumps in %d of %d", how, least, median, rare, withJumps, len(times))
	switch {
	case !onHardware() && least < probeSwitchDelay:
		e.t.Errorf("%s: a window was shorter than one change of context", how)
	case onHardware() && median >= 200*time.Microsecond && median-least > 50*time.Microsecond:
		e.t.Errorf("%s: the design needs a median under 200 us, or within 50 us of the least", how)
	}
}
