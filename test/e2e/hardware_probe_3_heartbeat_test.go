package e2e

import (
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/cuda"
)

const (
	// probeWatch is many of the GPU's time slices.
	probeWatch = 20 * time.Millisecond
	// probeSpin outlasts the part, which kills the worker.
	probeSpin = int(time.Minute)
	// probeSignal, in an arena's first word, lets parked work run.
	probeSignal = 7
)

func TestProbeHeartbeatWhenIdle(t *testing.T) {
	probePart(t, time.Minute, func() {
		scale := scaleOfProbe()
		v := openProbeVerifier(t)
		inputs := v.drawn(scale.arena)
		w, arena := v.startWorker(scale.arena)
		w.freeze()
		for _, work := range []struct {
			name string
			do   func()
		}{
			{"fills", func() { v.fill(arena, inputs) }},
			{"digests", func() { v.digest(arena) }},
		} {
			withJumps, most := 0, time.Duration(0)
			for range scale.repeats {
				stolen := v.watched(work.do).Stolen
				if stolen > 0 {
					withJumps++
				}
				most = max(most, stolen)
			}
			t.Logf("jumps in %d of %d idle %s of %d KiB; at most %s in one", withJumps, scale.repeats, work.name, arena.Size>>10, most)
			if withJumps > 0 {
				t.Error("an honest candidate would be billed for those")
			}
		}
	})
}

func TestProbeHeartbeatSeesASpinningKernel(t *testing.T) {
	probePart(t, time.Minute, func() {
		v := openProbeVerifier(t)
		w, _ := v.startWorker(scaleOfProbe().arena)
		w.do("spin", probeSpin)
		w.leaveQueued()
		v.expectJumps("a frozen worker's spinning kernel")
	})
}

func TestProbeHeartbeatSeesAParkedKernel(t *testing.T) {
	probePart(t, time.Minute, func() {
		v := openProbeVerifier(t)
		w, arena := v.startWorker(scaleOfProbe().arena)
		v.setFirstWord(arena, 0)
		w.do("park", probeSignal)
		w.do("spin", probeSpin)
		w.leaveQueued()
		// Jumps here would be billed only to a candidate that parks kernels, so they would refute nothing.
		parked := v.watched(func() { time.Sleep(probeWatch) })
		t.Logf("while it is parked, a kernel takes %s of %s", parked.Stolen, parked.End-parked.Start)
		if !onHardware() && parked.Stolen > 0 {
			t.Error("the kernel was not parked")
		}
		v.setFirstWord(arena, probeSignal)
		v.expectJumps("a frozen worker's parked kernel, once it has fired,")
	})
}

// The design does not count on seeing a copy. This shows whether one can run unseen, and how fast.
func TestProbeHeartbeatBesideACopy(t *testing.T) {
	probePart(t, time.Minute, func() {
		v := openProbeVerifier(t)
		v.watchCopy("copy", "within the GPU")
		v.watchCopy("upload", "from the host")
	})
}

func (v probeVerifier) watchCopy(command, kind string) {
	w, arena := v.startWorker(scaleOfProbe().arena)
	defer w.kill()
	size := arena.Size / 4
	// The driver may load a kernel for the first copy, and wait for parked work before it does.
	w.do(command, size)
	w.do("finish", 0)

	lastByte := arena.Address + uint64(arena.Size) - 1
	must(v.t, v.Write(lastByte, []byte{0}))
	must(v.t, v.Write(lastByte-uint64(size), []byte{1}))
	v.setFirstWord(arena, 0)
	w.do("park", probeSignal)
	w.do(command, size)
	w.leaveQueued()

	arrived := []byte{0}
	beat := v.watched(func() {
		v.setFirstWord(arena, probeSignal)
		for deadline := time.Now().Add(10 * time.Second); arrived[0] == 0 && time.Now().Before(deadline); {
			must(v.t, v.Read(arrived, lastByte))
		}
	})
	if arrived[0] != 1 {
		v.t.Errorf("a frozen worker's copy %s did not arrive within %s", kind, beat.End-beat.Start)
		return
	}
	v.t.Logf("a frozen worker's copy of %d KiB %s arrived after %s, with jumps of %s", size>>10, kind, beat.End-beat.Start, beat.Stolen)
	if !onHardware() && beat.Stolen > 0 {
		v.t.Error("the stand-in's copies take no turn on the compute engine")
	}
}

func (v probeVerifier) setFirstWord(arena cuda.Span, value byte) {
	must(v.t, v.Write(arena.Address, []byte{value, 0, 0, 0}))
}

// expectJumps allows a real GPU one watch. The stand-in's kernel may first have to wait for a CPU.
func (v probeVerifier) expectJumps(cause string) {
	patience := 10 * time.Second
	if onHardware() {
		patience = 0
	}
	var beat cuda.Beat
	for deadline := time.Now().Add(patience); ; {
		beat = v.watched(func() { time.Sleep(probeWatch) })
		if beat.Stolen > 0 || time.Now().After(deadline) {
			break
		}
	}
	v.t.Logf("%s takes %s of %s", cause, beat.Stolen, beat.End-beat.Start)
	if beat.Stolen == 0 {
		v.t.Error("the heartbeat missed it, so a candidate could work unbilled")
	}
}
