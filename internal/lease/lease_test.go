package lease

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

type asking struct{ granted chan *Lease }

// ask returns once the request is in the queue.
func ask(ctx context.Context, q Queue, exclusive bool, resources ...string) asking {
	a, queued := asking{make(chan *Lease, 1)}, make(chan struct{}, 2)
	go func() {
		l, _ := q.Acquire(ctx, Request{Resources: resources, Exclusive: exclusive}, func([]Request) { queued <- struct{}{} })
		a.granted <- l
		queued <- struct{}{}
	}()
	<-queued
	return a
}

func (a asking) waits(t *testing.T) {
	t.Helper()
	select {
	case <-a.granted:
		t.Fatal("granted out of turn")
	case <-time.After(30 * time.Millisecond):
	}
}

func TestQueueIsFair(t *testing.T) {
	q, ctx := Queue(t.TempDir()), t.Context()
	build1, build2 := <-ask(ctx, q, false, "a").granted, <-ask(ctx, q, false, "a", "b").granted
	timing := ask(ctx, q, true, "a")
	lateBuild := ask(ctx, q, false, "a")
	(<-ask(ctx, q, true, "c").granted).Release()
	build1.Release()
	timing.waits(t)
	lateBuild.waits(t)
	build2.Release()
	held := <-timing.granted
	lateBuild.waits(t)
	held.Release()
	(<-lateBuild.granted).Release()
}

func TestCrashAndCancellationGiveUpAPlace(t *testing.T) {
	q := Queue(t.TempDir())
	holder := <-ask(t.Context(), q, true, "a").granted
	ctx, cancel := context.WithCancel(t.Context())
	quitter, last := ask(ctx, q, true, "a"), ask(t.Context(), q, true, "a")
	if cancel(); <-quitter.granted != nil {
		t.Fatal("a cancelled request was granted")
	}
	last.waits(t)
	_ = holder.ticket.Close() // all that the kernel does for a dead process
	(<-last.granted).Release()
	if left, err := q.List(t.Context()); len(left) != 0 || err != nil {
		t.Error(left, err)
	}
}

// TestHolder is the body of the processes that TestProcessesNeverOverlap starts.
func TestHolder(t *testing.T) {
	dir := os.Getenv("LEASE_TEST_DIR")
	for turn := os.Getpid(); dir != ""; turn++ {
		gpu := fmt.Sprint("gpu", turn%4)
		held, err := Queue(dir).Acquire(t.Context(), Request{Resources: []string{gpu}, Exclusive: true}, func([]Request) {})
		if err != nil {
			t.Fatal(err)
		}
		mine := fmt.Sprint(os.Getpid(), turn)
		_ = os.WriteFile(filepath.Join(dir, gpu), []byte(mine), 0o644)
		time.Sleep(2 * time.Millisecond)
		seen, _ := os.ReadFile(filepath.Join(dir, gpu))
		fmt.Println(map[bool]string{true: "alone", false: "OVERLAP"}[string(seen) == mine])
		held.Release()
	}
}

func TestProcessesNeverOverlap(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	var holders [8]*exec.Cmd
	stop := func(i int) {
		if holders[i] != nil {
			_, _ = holders[i].Process.Kill(), holders[i].Wait()
		}
	}
	var turns []byte
	for kills := 0; kills < 40 || kills < 2000 && strings.Count(string(turns), "alone") < 300; kills++ {
		i := kills
		if kills >= len(holders) {
			i = random.IntN(len(holders))
		}
		stop(i)
		holders[i] = exec.Command(os.Args[0], "-test.run=TestHolder")
		holders[i].Env, holders[i].Stdout = []string{"LEASE_TEST_DIR=" + dir}, log
		if err := holders[i].Start(); err != nil {
			t.Fatal(err)
		}
		time.Sleep(15 * time.Millisecond)
		turns, _ = os.ReadFile(log.Name())
	}
	for i := range holders {
		stop(i)
	}
	if alone := strings.Count(string(turns), "alone"); alone < 300 || strings.Contains(string(turns), "OVERLAP") {
		t.Errorf("%d turns alone, and %d overlaps", alone, strings.Count(string(turns), "OVERLAP"))
	}
}

func TestPlan(t *testing.T) {
	smt := []Core{{3, 7}, {2, 6}, {1, 5}, {0, 4}}
	for _, c := range []struct {
		cores []Core
		n     int
		want  string
	}{
		{smt, 1, "[3] 2 [3 2 7 6] [[1 5] [0 4]] false"},
		{smt, 3, "[3 2 1] 0 [3 2 1 0 7 6 5 4] [] false"},
		{smt, 5, "[3 2 1 7 6] 4 [3 2 1 0 7 6 5 4] [] true"},
		{[]Core{{0, 1}}, 1, "[0] 1 [0 1] [] true"},
	} {
		timed, spare, err := Plan(c.cores, c.n)
		if got := fmt.Sprint(timed.Workers, timed.Verifier, timed.Held, spare, timed.Warning != ""); got != c.want || err != nil {
			t.Errorf("%d of %v: %s, %v", c.n, c.cores, got, err)
		}
	}
	if _, _, err := Plan(smt, 8); err == nil {
		t.Error("no CPU is left for the verifier")
	}
}
