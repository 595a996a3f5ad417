package lease

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestAnAllowanceIsSpentOnlyByHoldingExclusiveLeases(t *testing.T) {
	const most = 100 * time.Millisecond
	b, spent := NewBroker(Queue(t.TempDir()), []int{0}, func(string, ...any) {}), errors.New("spent")
	ctx, cancel := WithAllowance(t.Context(), most, spent)
	defer cancel(nil)
	hold := func(ctx context.Context, exclusive bool) *Lease {
		held, err := b.Acquire(ctx, Request{Resources: CPUResources([]int{0}), Exclusive: exclusive})
		if err != nil {
			t.Fatal(err)
		}
		return held
	}
	time.AfterFunc(2*most, hold(ctx, false).Release)
	held := hold(ctx, true) // which waits for the shared one
	if left := ctx.Value(allowanceKey{}).(*allowance).left; left != most {
		t.Errorf("%s is left after sharing and waiting", left)
	}
	time.Sleep(most / 2)
	held.Release()
	if left := ctx.Value(allowanceKey{}).(*allowance).left; left > most/2 {
		t.Errorf("%s is left for the next lease", left)
	}
	defer hold(context.WithoutCancel(ctx), true).Release()
	if <-ctx.Done(); !errors.Is(context.Cause(ctx), spent) {
		t.Errorf("got %v", context.Cause(ctx))
	}
}
