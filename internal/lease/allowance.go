package lease

import (
	"context"
	"sync"
	"time"
)

type allowanceKey struct{}

// allowance is the time for which some work may still hold exclusive leases.
type allowance struct {
	spent func()

	mu   sync.Mutex
	left time.Duration
}

// WithAllowance returns a context that ends with cause once the exclusive leases that a Broker gave
// under it have been held for most in all. Waiting for them costs nothing. The caller must cancel it.
func WithAllowance(ctx context.Context, most time.Duration, cause error) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	return context.WithValue(ctx, allowanceKey{}, &allowance{spent: func() { cancel(cause) }, left: most}), cancel
}

// charge starts to spend the context's allowance, if it has one, on a lease that has been granted.
func charge(ctx context.Context, r Request) (stop func()) {
	a, ok := ctx.Value(allowanceKey{}).(*allowance)
	if !ok || !r.Exclusive {
		return func() {}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	granted, timer := time.Now(), time.AfterFunc(a.left, a.spent)
	return func() {
		timer.Stop()
		a.mu.Lock()
		defer a.mu.Unlock()
		a.left -= time.Since(granted)
	}
}
