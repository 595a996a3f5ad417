package server

import (
	"context"
	"maps"
	"net/http"
	"sync"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

// manyCallers is the number of callers beyond which the idle ones are forgotten.
const manyCallers = 1024

// throttle bounds what requests cost before they become jobs. It is safe for concurrent use.
type throttle struct {
	bodies *semaphore.Weighted // bytes

	mu      sync.Mutex
	callers map[string]*allowance
}

// allowance is what one caller may use.
type allowance struct {
	rate       *rate.Limiter
	bodies     *semaphore.Weighted
	answers    *semaphore.Weighted
	inProgress int
}

func newThrottle() *throttle {
	return &throttle{bodies: semaphore.NewWeighted(maxBodyBytes), callers: map[string]*allowance{}}
}

// enter counts a request until leave.
func (t *throttle) enter(caller string) (*allowance, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.callers[caller]
	if a == nil {
		if len(t.callers) >= manyCallers {
			maps.DeleteFunc(t.callers, func(_ string, a *allowance) bool { return a.inProgress == 0 && a.rate.Tokens() >= requestBurst })
		}
		a = &allowance{
			rate:   rate.NewLimiter(requestsPerSecond, requestBurst),
			bodies: semaphore.NewWeighted(maxCallerBodyBytes), answers: semaphore.NewWeighted(maxCallerAnswerBytes),
		}
		t.callers[caller] = a
	}
	switch {
	case a.inProgress >= maxCallerConnections:
		return nil, refuse(http.StatusTooManyRequests, retryHint, "you have %d requests in progress, which is the limit", a.inProgress)
	case !a.rate.Allow():
		return nil, refuse(http.StatusTooManyRequests, "poll with ?wait=SECONDS, and "+retryHint, "you are over the limit of %d requests a second", requestsPerSecond)
	}
	a.inProgress++
	return a, nil
}

func (t *throttle) leave(a *allowance) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a.inProgress--
}

// reserve waits for room to read a body. The caller's own room comes first, so that one that sends
// slowly holds up only itself. release may be called more than once.
func (t *throttle) reserve(ctx context.Context, a *allowance, size int64) (release func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, bodyTimeout)
	defer cancel()
	if err = a.bodies.Acquire(ctx, size); err == nil {
		if err = t.bodies.Acquire(ctx, size); err != nil {
			a.bodies.Release(size)
		}
	}
	if err != nil {
		return nil, refuse(http.StatusTooManyRequests, retryHint, "too many large requests are being read")
	}
	return sync.OnceFunc(func() {
		t.bodies.Release(size)
		a.bodies.Release(size)
	}), nil
}

// throttledWriter tells WriteJSON whose allowance an answer comes out of.
type throttledWriter struct {
	http.ResponseWriter
	allowance *allowance
}

func (w throttledWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// reserveAnswer does not wait for room, as the answer would be in memory meanwhile.
func reserveAnswer(w http.ResponseWriter, size int) (release func(), err error) {
	throttled, isThrottled := w.(throttledWriter)
	if !isThrottled || size <= smallAnswerBytes {
		return func() {}, nil
	}
	room, counted := throttled.allowance.answers, min(int64(size), maxCallerAnswerBytes)
	if !room.TryAcquire(counted) {
		return nil, refuse(http.StatusTooManyRequests, retryHint, "you have %d MiB of answers that you have not read", maxCallerAnswerBytes>>20)
	}
	return func() { room.Release(counted) }, nil
}

type releaseKey struct{}

// releaseBody gives up the room of the request that has this context, if any. Queue.Submit calls it,
// as the body is then on disk, and its handler may go on to wait for minutes.
func releaseBody(ctx context.Context) {
	release, _ := ctx.Value(releaseKey{}).(func())
	if release != nil {
		release()
	}
}
