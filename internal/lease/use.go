package lease

import (
	"sync"
	"time"
)

// Use sums up one kind of lease, over all of this process's brokers.
type Use struct {
	Granted      int64
	HeldNow      int
	Waited, Held time.Duration // Held includes the leases that are held now, so far
}

type meter struct {
	mu   sync.Mutex
	use  Use
	asOf time.Time
}

var meters = map[bool]*meter{true: {}, false: {}} // by Request.Exclusive

// UseSoFar returns the use of the exclusive leases, under which candidates are timed, or of the shared ones.
func UseSoFar(exclusive bool) Use { return meters[exclusive].update(func(*Use) {}) }

// count records a lease that has been granted, and returns what records its release.
func count(r Request, waited time.Duration) (released func()) {
	m := meters[r.Exclusive]
	m.update(func(u *Use) { u.Granted, u.HeldNow, u.Waited = u.Granted+1, u.HeldNow+1, u.Waited+waited })
	return func() { m.update(func(u *Use) { u.HeldNow-- }) }
}

func (m *meter) update(change func(*Use)) Use {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	m.use.Held += time.Duration(m.use.HeldNow) * now.Sub(m.asOf)
	m.asOf = now
	change(&m.use)
	return m.use
}
