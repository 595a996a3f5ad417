//go:build cgo

package cuda

import (
	"bytes"
	"syscall"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/tensor"
	"github.com/kbench-dev/kbench/test/harness"
)

func (d device) watchFor(pause time.Duration) Beat {
	d.t.Helper()
	must(d.t, d.Watch())
	time.Sleep(pause)
	beat, err := d.EndWatch()
	must(d.t, err)
	return beat
}

func TestAHeartbeatCoversTheWorkAndSeesNoTheftOnAnIdleGPU(t *testing.T) {
	d := open(t)
	arena := d.importArena(startWorker(t))
	run := Run{To: arena.Address, Stride: arena.Size, Bytes: arena.Size, Count: 1, Draw: &Draw{Type: tensor.Uint32, Fill: rawStream}}
	var last Beat
	for range 5 {
		began := time.Now()
		must(t, d.Watch())
		must(t, d.Place([]Run{run}, poison, [32]byte{}))
		beat, err := d.EndWatch()
		must(t, err)
		// No CPU draws 4 MiB of ChaCha8 in half a millisecond.
		if length := beat.End - beat.Start; beat.Stolen != 0 || beat.Start < last.End || length < time.Millisecond/2 || length > time.Since(began) {
			t.Errorf("got %+v after %+v, within %v", beat, last, time.Since(began))
		}
		last = beat
	}
}

func TestAWindowHoldsTheWorkAndTwoSwitches(t *testing.T) {
	const work, delay = 3 * time.Millisecond, 400 * time.Microsecond
	configure(t, harness.GPUSettings{SwitchDelay: delay})
	d := open(t)
	w := startWorker(t)
	shortest := time.Hour
	for try := 0; try < 200 && shortest > work+3*delay; try++ {
		before := d.watchFor(0)
		w.do("spin", int(work))
		after := d.watchFor(0)
		shortest = min(shortest, after.Start-before.End)
		if after.Stolen != 0 {
			t.Errorf("%v was stolen after the worker had finished", after.Stolen)
		}
	}
	if shortest < work+2*delay-10*time.Microsecond || shortest > work+3*delay {
		t.Errorf("the shortest window was %v", shortest)
	}
}

func TestAHeartbeatSeesAParkedKernelOnceItFires(t *testing.T) {
	d := open(t)
	w := startWorker(t)
	arena := d.importArena(w)
	w.do("park", 7)
	w.do("count", 0)
	if beat := d.watchFor(10 * time.Millisecond); beat.Stolen != 0 {
		t.Errorf("a parked kernel stole %v", beat.Stolen)
	}
	must(t, d.Write(arena.Address, []byte{7}))
	must(t, harness.Await(10*time.Second, func() error { return d.requireNotZero(arena.Slice(4, 4)) }))
	// The two take turns, so the neighbour cannot use up a limit that the whole watch exceeds.
	d.watch.limit = 190 * time.Millisecond
	var beat Beat
	must(t, harness.Await(10*time.Second, func() (err error) {
		must(t, d.Watch())
		time.Sleep(200 * time.Millisecond)
		beat, err = d.EndWatch()
		return err
	}))
	if length := beat.End - beat.Start; beat.Stolen < length/5 || beat.Stolen > length*4/5 {
		t.Errorf("a busy neighbour stole %v of %v", beat.Stolen, length)
	}
}

func (d device) requireNotZero(s Span) error {
	if bytes.Equal(d.download(s), make([]byte, s.Size)) {
		return syscall.EAGAIN
	}
	return nil
}

func TestAStoppedHolderLosesTheGPU(t *testing.T) {
	d := open(t)
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		w := startWorker(t)
		counter := d.importArena(w).Slice(4, 4)
		w.do("count", 0)
		must(t, harness.Await(10*time.Second, func() error { return d.requireNotZero(counter) }))
		must(t, w.process.Signal(signal))
		d.watchFor(50 * time.Millisecond) // while the signal takes effect
		if beat := d.watchFor(10 * time.Millisecond); beat.Stolen != 0 {
			t.Errorf("after %v, %v was stolen", signal, beat.Stolen)
		}
	}
}

func TestACopyEngineGoesUnseen(t *testing.T) {
	d := open(t)
	w := startWorker(t)
	arena := d.importArena(w)
	must(t, d.Write(arena.Address, []byte{1}))
	must(t, d.Watch())
	w.do("copy", 64)
	must(t, harness.Await(10*time.Second, func() error { return d.requireNotZero(arena.Slice(64, 4)) }))
	if beat, err := d.EndWatch(); err != nil || beat.Stolen != 0 {
		t.Errorf("got %+v and %v", beat, err)
	}
}

func TestAHeartbeatShowsAFaultyGPU(t *testing.T) {
	d := open(t)
	configure(t, harness.GPUSettings{IdleGap: 50 * time.Microsecond})
	if beat := d.watchFor(0); beat.Stolen < 50*time.Microsecond {
		t.Errorf("with idle gaps, got %+v", beat)
	}
	configure(t, harness.GPUSettings{TimerPercent: 300})
	if beat := d.watchFor(10 * time.Millisecond); beat.End-beat.Start < 30*time.Millisecond || beat.Stolen != 0 {
		t.Errorf("with a fast timer, got %+v", beat)
	}
}

func TestAWatchCannotHang(t *testing.T) {
	d := open(t)
	span := d.allocate(1)
	_, err := d.EndWatch()
	wantError(t, err, "no watch has begun")

	d.watch.limit = time.Millisecond
	must(t, d.Watch())
	wantError(t, d.Watch(), "already begun")
	wantError(t, d.Free(span), "during a watch")
	_, err = d.Allocate(1)
	wantError(t, err, "during a watch")
	must(t, d.driver.synchronize(heartbeatStream))
	_, err = d.EndWatch()
	wantError(t, err, "took over 1ms")

	d.watch.limit = time.Hour
	must(t, d.Watch())
	must(t, d.Close())
}
