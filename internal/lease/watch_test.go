package lease

import (
	"context"
	"runtime/pprof"
	"testing"
	"time"
)

func TestCancelledWaitsKeepNoThreads(t *testing.T) {
	const waits = 200
	q := Queue(t.TempDir())
	held := <-ask(t.Context(), q, true, "a").granted
	before := pprof.Lookup("threadcreate").Count()
	for range waits {
		ctx, cancel := context.WithCancel(t.Context())
		asked := ask(ctx, q, false, "a")
		if cancel(); <-asked.granted != nil {
			t.Fatal("granted out of turn")
		}
	}
	patient := ask(t.Context(), q, true, "a")
	patient.waits(t)
	if made := pprof.Lookup("threadcreate").Count() - before; made > waits/2 {
		t.Errorf("%d cancelled waits made %d threads", waits, made)
	}
	held.Release()
	(<-patient.granted).Release()
}

func TestUseCountsALeaseWhileItIsHeld(t *testing.T) {
	before := UseSoFar(true)
	held, err := NewBroker(Queue(t.TempDir()), nil, nil).Acquire(t.Context(), Request{Resources: []string{"a"}, Exclusive: true})
	if err != nil {
		t.Fatal(err)
	}
	time.Sleep(time.Millisecond)
	during := UseSoFar(true)
	held.Release()
	after := UseSoFar(true)
	if during.HeldNow != before.HeldNow+1 || during.Held < before.Held+time.Millisecond || after.HeldNow != before.HeldNow || after.Granted != before.Granted+1 {
		t.Errorf("before %+v, during %+v, after %+v", before, during, after)
	}
}
