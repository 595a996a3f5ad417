// Package spare keeps sandboxes that were made before anyone asked for them. A spare has been given
// nothing of any spec's or candidate's code, and goes to one taker, who removes it.
//
// The stock learns what to keep from what is asked for. It starts nothing itself: whoever
// knows when the CPUs are free runs its jobs.
package spare

import (
	"context"
	"slices"
	"sync"
)

// Most bounds the spares of all kinds together. The kinds that were wanted longest ago give way.
const Most = 24

// Sandbox is one spare.
type Sandbox interface {
	// Advance takes it as far as it can go without work, and leaves it frozen. If ctx
	// ends first, it is frozen where it is, and a later call or its taker carries on.
	Advance(ctx context.Context, cpus []int) error
	Ended() bool
	Close()
}

// Kind describes spares that can stand in for each other.
type Kind struct {
	Key   string // covers all that Make depends on
	Count int    // to keep
	CPUs  int    // that Make and Advance need
	// Large is set for one that holds much memory, and is kept only while there is plenty.
	Large bool
	// OncePerSpec is set for one that is of use only if other specs follow.
	OncePerSpec bool
	Make        func(ctx context.Context, cpus []int) (Sandbox, error)
}

// Stock is safe for concurrent use. A nil Stock keeps nothing.
type Stock struct {
	hasRoom func() bool

	mu       sync.Mutex
	shelves  []*shelf // most recently wanted first
	discards []func()
	changed  chan struct{} // closed and replaced when there may be a new job
}

// shelf holds the spares of one kind.
type shelf struct {
	Kind
	ready, unfinished []Sandbox
	inHand            int  // that jobs are working on
	failed            bool // so nothing is tried until the kind is wanted again
}

func (sh *shelf) size() int { return len(sh.ready) + len(sh.unfinished) + sh.inHand }

// NewStock asks hasRoom whether there is memory for large spares. The caller must Close the stock.
func NewStock(hasRoom func() bool) *Stock {
	return &Stock{hasRoom: hasRoom, changed: make(chan struct{})}
}

// Expect has spares of a kind kept from now on.
func (s *Stock) Expect(k Kind) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.want(k)
}

// Take returns a spare that is now the caller's, or nil. Either way, more of its kind are expected.
func (s *Stock) Take(k Kind) Sandbox {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	sh := s.want(k)
	for _, list := range []*[]Sandbox{&sh.ready, &sh.unfinished} {
		for len(*list) > 0 {
			first := (*list)[0]
			*list = slices.Delete(*list, 0, 1)
			if !first.Ended() {
				return first
			}
			s.discards = append(s.discards, first.Close)
		}
	}
	return nil
}

// Discard has what is left of a spare that was taken removed later, when the CPUs are free.
// That comes before any new one is made, so these cannot pile up.
func (s *Stock) Discard(remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.discards = append(s.discards, remove)
	s.announce()
}

func (s *Stock) want(k Kind) *shelf {
	sh := &shelf{Kind: k}
	if i := slices.IndexFunc(s.shelves, func(other *shelf) bool { return other.Key == k.Key }); i >= 0 {
		sh = s.shelves[i]
		s.shelves = slices.Delete(s.shelves, i, i+1)
	}
	sh.failed, sh.OncePerSpec = false, sh.OncePerSpec && k.OncePerSpec
	s.shelves = slices.Insert(s.shelves, 0, sh)
	room := Most
	s.shelves = slices.DeleteFunc(s.shelves, func(other *shelf) bool {
		if room -= other.Count; room < 0 {
			s.empty(other)
		}
		return room < 0
	})
	s.announce()
	return sh
}

func (s *Stock) empty(sh *shelf) {
	for _, spare := range slices.Concat(sh.ready, sh.unfinished) {
		s.discards = append(s.discards, spare.Close)
	}
	sh.ready, sh.unfinished = nil, nil
}

func (s *Stock) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// Close removes every spare. No job may be running.
func (s *Stock) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sh := range s.shelves {
		s.empty(sh)
	}
	var all sync.WaitGroup
	for _, remove := range s.discards {
		all.Go(remove)
	}
	all.Wait()
	s.shelves, s.discards = nil, nil
}
