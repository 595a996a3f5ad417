package spare

import (
	"context"
	"errors"
	"fmt"
	"testing"
)

// made is a Sandbox that only counts.
type made struct {
	kind          string
	advance       func(context.Context) error
	advanced      int
	ended, closed bool
}

func (m *made) Advance(ctx context.Context, _ []int) error {
	m.advanced++
	if m.advance != nil {
		return m.advance(ctx)
	}
	return nil
}

func (m *made) Ended() bool { return m.ended }
func (m *made) Close()      { m.closed = true }

type rig struct {
	*Stock
	t       *testing.T
	hasRoom bool
	advance func(context.Context) error // of those made from now on
	all     []*made
	leases  int
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, hasRoom: true}
	r.Stock = NewStock(func() bool { return r.hasRoom })
	return r
}

func (r *rig) kind(key string, count int) Kind {
	return Kind{Key: key, Count: count, CPUs: 1, Make: func(context.Context, []int) (Sandbox, error) {
		if r.leases != 1 {
			r.t.Errorf("a spare was made under %d leases", r.leases)
		}
		m := &made{kind: key, advance: r.advance}
		r.all = append(r.all, m)
		return m, nil
	}}
}

// share has two CPUs to give.
func (r *rig) share(ctx context.Context, n int) ([]int, func(), error) {
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	r.leases++
	return make([]int, min(n, 2)), func() { r.leases-- }, nil
}

func (r *rig) fill(reach Reach) {
	for jobs := 0; r.Work(r.t.Context(), reach, r.share); jobs++ {
		if jobs > 10*Most {
			r.t.Fatal("the jobs never end")
		}
	}
}

func (r *rig) expectAlive(want string) {
	r.t.Helper()
	var alive string
	for _, m := range r.all {
		if !m.closed {
			alive += m.kind
		}
	}
	if alive != want {
		r.t.Errorf("alive: %q, want %q", alive, want)
	}
}

func TestEachSpareGoesToOneTakerOfItsKind(t *testing.T) {
	r := newRig(t)
	a, b := r.kind("a", 2), r.kind("b", 1)
	if r.Take(a) != nil || len(r.all) > 0 {
		t.Fatal("a spare was made before any job ran")
	}
	r.fill(AnySpec)
	if r.Take(b) != nil {
		t.Error("a spare of another kind was given out")
	}
	first, second := r.Take(a), r.Take(a)
	if first == nil || second == nil || first == second || r.Take(a) != nil {
		t.Fatalf("took %v and %v", first, second)
	}
	r.fill(AnySpec)
	r.expectAlive("aaaba") // every kind gets one before any gets two
	r.Close()
	r.expectAlive("aa") // which are their takers'
}

func TestTheKindsWantedLongestAgoGiveWay(t *testing.T) {
	r := newRig(t)
	favourite := r.kind("x", 2)
	for i := range 3 * Most {
		r.Expect(favourite)
		r.Expect(r.kind(fmt.Sprint(i, " "), 3))
		r.fill(AnySpec)
		alive := 0
		for _, m := range r.all {
			if !m.closed {
				alive++
			} else if m.kind == "x" {
				t.Fatal("a kind that is still wanted gave way")
			}
		}
		if alive > Most {
			t.Fatalf("%d spares are alive", alive)
		}
	}
}

func TestAnInterruptedSpareIsCarriedOnOrTaken(t *testing.T) {
	r := newRig(t)
	a := r.kind("a", 1)
	interrupt := func() {
		ctx, cancel := context.WithCancel(t.Context())
		r.advance = func(ctx context.Context) error {
			cancel()
			return ctx.Err()
		}
		r.Work(ctx, AnySpec, r.share)
	}
	r.Expect(a)
	interrupt()
	r.fill(AnySpec)
	if len(r.all) != 1 || r.all[0].advanced != 2 || r.Take(a) != r.all[0] {
		t.Fatalf("made %+v", r.all)
	}
	interrupt()
	if r.Take(a) != r.all[1] {
		t.Error("the work that was done on it is lost")
	}
}

func TestAKindThatFailsIsTriedOnlyWhenItIsWantedAgain(t *testing.T) {
	r := newRig(t)
	a, wide := r.kind("a", 3), r.kind("w", 1)
	wide.CPUs = 3
	r.advance = func(context.Context) error { return errors.New("no torch") }
	r.Expect(a)
	r.Expect(wide)
	r.fill(AnySpec)
	if r.expectAlive(""); len(r.all) != 1 {
		t.Errorf("%d were tried", len(r.all))
	}
	r.advance = nil
	r.Take(a)
	r.fill(AnySpec)
	r.expectAlive("aaa")
}

func TestASpareThatHasDiedIsReplaced(t *testing.T) {
	r := newRig(t)
	a := r.kind("a", 2)
	r.Expect(a)
	r.fill(AnySpec)
	r.all[0].ended = true
	if r.Take(a) != r.all[1] {
		t.Error("want the one that lives")
	}
	if r.fill(AnySpec); !r.all[0].closed || len(r.all) != 4 {
		t.Errorf("made %+v", r.all)
	}
}

func TestLargeSparesGoWhenMemoryIsShort(t *testing.T) {
	r := newRig(t)
	small, large := r.kind("s", 1), r.kind("L", 1)
	large.Large = true
	r.Expect(small)
	r.Expect(large)
	r.fill(AnySpec)
	r.expectAlive("sL")
	r.hasRoom = false
	r.fill(AnySpec)
	r.hasRoom = true
	r.fill(AnySpec)
	r.expectAlive("s")
	r.Expect(large)
	r.fill(AnySpec)
	r.expectAlive("sL")
}

func TestOneSpecGetsNoSpareThatOnlyAnotherCouldUse(t *testing.T) {
	r := newRig(t)
	reference := r.kind("r", 1)
	reference.OncePerSpec = true
	r.Expect(reference)
	r.Expect(r.kind("c", 1))
	r.fill(OneSpec)
	r.expectAlive("c")
	r.fill(AnySpec)
	r.expectAlive("cr")
}

func TestWhatWasDiscardedIsRemovedUnderALeaseBeforeMoreIsMade(t *testing.T) {
	r := newRig(t)
	r.Expect(r.kind("a", 1))
	removed := 0
	r.Discard(func() {
		if removed++; r.leases != 1 || len(r.all) > 0 {
			t.Errorf("removed under %d leases, after %d were made", r.leases, len(r.all))
		}
	})
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	r.Work(cancelled, AnySpec, r.share)
	if r.fill(AnySpec); removed != 1 {
		t.Errorf("removed %d times", removed)
	}
}
