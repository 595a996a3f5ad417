package e2e

import (
	"testing"
	"time"
)

func TestProbeSurvivingAFault(t *testing.T) {
	probePart(t, time.Minute, func() {
		stopWatching := firstGPU(t).Watch(func(int) bool { return true })
		ending := surviveWorker(t, func(w *probeWorker) { w.post("fault", 0) })
		seen := "nothing"
		if trouble := stopWatching().Trouble; trouble != nil {
			seen = trouble.Message
		}
		t.Logf("NVML saw: %s", seen)
		// On the stand-in, the kernel's fault is the process's own.
		if onHardware() {
			contains(t, "the worker's ending", ending, "CUDA_ERROR_ILLEGAL_ADDRESS")
			contains(t, "what NVML saw", seen, "XID 31")
		}
	})
}

func TestProbeSurvivingAKill(t *testing.T) {
	probePart(t, time.Minute, func() {
		ending := surviveWorker(t, func(w *probeWorker) {
			w.do("spin", probeSpin)
			time.Sleep(probeWatch) // so that the kernel is running
			must(t, w.process.Kill())
		})
		contains(t, "the worker's ending", ending, "killed")
	})
}

// surviveWorker has a worker end during a watch, and returns how it ended.
// The verifier must still have that worker's arena, and be able to serve another.
func surviveWorker(t *testing.T, end func(*probeWorker)) (ending string) {
	size := scaleOfProbe().arena
	v := openProbeVerifier(t)
	inputs := v.drawn(size)
	w, arena := v.startWorker(size)
	v.fill(arena, inputs)
	must(t, v.Wait())

	// The driver may not let the process go while the heartbeat runs, so the watch does not wait for that.
	began := time.Now()
	beat := v.watched(func() {
		end(w)
		time.Sleep(probeWatch)
	})
	ending = w.awaitEnd()
	t.Logf("the worker ended after %s (%s), and took %s of a watch of %s", time.Since(began), ending, beat.Stolen, beat.End-beat.Start)
	v.expectEqual(arena, inputs)
	must(t, v.Free(arena))

	next, arena := v.startWorker(size)
	after := v.watched(func() { v.fill(arena, inputs) })
	next.do("call", 0)
	v.expectEqual(arena, inputs)
	t.Logf("the next worker's fill had jumps of %s", after.Stolen)
	return ending
}

// The verifier outlives its lease, and the next holder waits for an idle GPU.
func TestProbeNVMLForgetsTheVerifier(t *testing.T) {
	probePart(t, time.Minute, func() {
		device := firstGPU(t)
		v := openProbeVerifier(t)
		// This arena would count as memory in use, if the verifier's mapping kept it.
		w, _ := v.startWorker(scaleOfProbe().largeArena)
		w.kill()
		if !device.Occupied() {
			t.Error("NVML does not see the verifier's context")
		}
		t.Logf("with the verifier alone, %d MiB are in use", device.MemoryInUse()>>20)

		must(t, v.Close())
		closed := time.Now()
		if trouble := device.AwaitIdle(t.Context(), 5*time.Second); trouble != nil {
			t.Fatalf("after the verifier has destroyed its context, %s", trouble.Message)
		}
		t.Logf("the GPU is idle %s after that context is destroyed, with %d MiB in use", time.Since(closed), device.MemoryInUse()>>20)
	})
}
