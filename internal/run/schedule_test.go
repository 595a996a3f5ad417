package run

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// simulation runs candidates through a schedule, in time that passes only when all of them wait.
type simulation struct {
	schedule *schedule
	start    time.Time

	mu        sync.Mutex
	laneTaken bool
	now, most [chore + 1]int // running at once, by stage
	overlaps  int            // starts that met work of the other kind
	timed     []int
	timedAt   []time.Duration
	builtAt   map[int]time.Duration
}

const standByTime, timingTime = 100 * time.Millisecond, time.Second

func (s *simulation) work(kind stage, d time.Duration) {
	s.mu.Lock()
	s.now[kind]++
	s.most[kind] = max(s.most[kind], s.now[kind])
	if s.now[timing] > 0 && s.now[building]+s.now[standingBy]+s.now[chore] > 0 {
		s.overlaps++
	}
	s.mu.Unlock()
	time.Sleep(d)
	s.locked(func() { s.now[kind]-- })
}

func (s *simulation) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *simulation) takeLane() (free bool) {
	s.locked(func() { free, s.laneTaken = !s.laneTaken, true })
	return free
}

// simulate returns when all n candidates have left. It must run in a synctest bubble.
func simulate(t *testing.T, takeTurns bool, n int, buildTime func(i int) time.Duration) *simulation {
	s := &simulation{schedule: &schedule{jobs: 2, takeTurns: takeTurns}, start: time.Now(), builtAt: map[int]time.Duration{}}
	await := func(at *place, w wish) {
		if err := at.await(t.Context(), w); err != nil {
			t.Error(err)
		}
	}
	var all sync.WaitGroup
	for i := range n {
		at := s.schedule.join(nil)
		await(at, wish{stage: building})
		all.Go(func() {
			defer at.leave()
			s.work(building, buildTime(i))
			s.locked(func() { s.builtAt[i] = time.Since(s.start) })
			await(at, wish{stage: standingBy})
			s.work(standingBy, standByTime)
			await(at, wish{stage: timing, claim: s.takeLane})
			s.locked(func() { s.timed, s.timedAt = append(s.timed, i), append(s.timedAt, time.Since(s.start)) })
			s.work(timing, timingTime)
			s.locked(func() { s.laneTaken = false })
			await(at, wish{stage: chore})
			s.work(chore, standByTime)
		})
	}
	all.Wait()
	return s
}

// steadily makes no two builds end at the same moment.
func steadily(i int) time.Duration { return time.Second + time.Duration(i)*time.Microsecond }

func TestWithSpareCPUsTheLaneNeverWaitsAfterTheFirstBuild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulate(t, false, 60, steadily)
		if want := steadily(0) + standByTime + 59*timingTime; s.timedAt[59] != want || !slices.IsSorted(s.timed) {
			t.Errorf("the last timing started after %s, want %s; the order was %v", s.timedAt[59], want, s.timed)
		}
		if s.most[building] != 2 || s.most[timing] != 1 {
			t.Errorf("at once, by stage: %v", s.most)
		}
	})
}

func TestOnlyAFewCandidatesWorkAheadOfTheLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulate(t, false, 60, func(int) time.Duration { return time.Millisecond })
		early := 0
		for _, at := range s.builtAt {
			if at < timingTime {
				early++
			}
		}
		if early != 2*buildsPerJob+maxBuilt || s.most[standingBy] != maxStandbys {
			t.Errorf("%d were built before the first verdict, and %d stood by at once", early, s.most[standingBy])
		}
	})
}

func TestTurnsKeepBuildsOffTheTimingAndEveryCPUBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulate(t, true, 60, steadily)
		if s.overlaps > 0 || !slices.IsSorted(s.timed) {
			t.Errorf("%d overlaps, in the order %v", s.overlaps, s.timed)
		}
		// The work is 30 s of building on two CPUs and 60 s of timing. One build at a time would take 60 s.
		if took := time.Since(s.start); took > 98*time.Second || s.timedAt[0] > 5*time.Second {
			t.Errorf("it took %s, and the first timing started after %s", took, s.timedAt[0])
		}
	})
}

func TestASlowBuildInATurnLeavesTheOtherCPUBuilding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulate(t, true, 20, func(i int) time.Duration {
			if i == 0 {
				return time.Minute
			}
			return steadily(i)
		})
		if s.overlaps > 0 || s.builtAt[19] > time.Minute {
			t.Errorf("%d overlaps, and the last build ended after %s", s.overlaps, s.builtAt[19])
		}
	})
}

func TestAnySequenceOfBuildsIsTimedOnceEach(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			random, takeTurns := rand.New(rand.NewPCG(seed, 0)), seed%2 == 0
			var builds []time.Duration
			for range 50 {
				builds = append(builds, time.Millisecond<<random.IntN(16))
			}
			s := simulate(t, takeTurns, len(builds), func(i int) time.Duration { return builds[i] })
			if len(slices.Compact(slices.Sorted(slices.Values(s.timed)))) != len(builds) || takeTurns && s.overlaps > 0 || s.most[building] > 2 {
				t.Errorf("seed %d: timed %v, with %d overlaps and %v at once", seed, s.timed, s.overlaps, s.most)
			}
		})
	}
}

func TestACancelledWishClaimsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ready := &schedule{jobs: 1}, make(chan struct{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		claim := func() bool {
			t.Error("it claimed")
			return true
		}
		if err := s.join(nil).await(ctx, wish{stage: timing, after: ready, claim: claim}); !errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
		close(ready)
		s.join(nil).leave()
	})
}
