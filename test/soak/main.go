// Command soak evaluates many mixed candidates while it stops and kills kbench and its helpers at random, beside a busy
// neighbour that comes and goes. It resumes until the batch is done, now and then with other settings. It fails unless
// every record is present and right, none that was printed is lost, nothing is left behind, and kbench did not grow.
package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

var kinds = []struct {
	source  string
	reasons []report.Reason
}{
	{harness.Chain(1, ""), []report.Reason{report.Faster}},
	{harness.Chain(8, ""), []report.Reason{report.NotFaster, report.Inconclusive, report.Disturbed}},
	{harness.Chain(1, "return"), []report.Reason{report.WrongOutput}},
	{harness.Chain(1, "abort()"), []report.Reason{report.Crashed}},
	{harness.Chain(1, "undeclared"), []report.Reason{report.BuildFailed}},
	{harness.Chain(1, "static int calls; if (++calls == 50) sleep(60)"), []report.Reason{report.Timeout}},
	{harness.Chain(1, `for (int i = 0; i < 512; i++) { char *volatile p = malloc(1 << 20); memset(p, 1, 1 << 20); __asm__ volatile("" ::: "memory"); }`),
		[]report.Reason{report.OutOfMemory}},
	{harness.Chain(1, `(void)!truncate("/kbench/arena", 4096)`), []report.Reason{report.Tampered}},
}

type soak struct {
	*harness.Host
	random   *rand.Rand
	project  string
	runtime  string
	kills    map[string]int
	detours  int
	interval time.Duration       // the longest time between two strikes
	printed  map[string]settings // every line of every run

	endNeighbour func() // nil while there is none
}

func main() {
	count := flag.Int("n", 1000, "candidates")
	seed := flag.Uint64("seed", rand.Uint64(), "of the mix and the kills")
	sandbox := flag.String("runtime", "runc", "runc or runsc")
	interval := flag.Duration("interval", 12*time.Second, "the longest time between two stops or kills")
	flag.Parse()
	fmt.Println("seed", *seed)
	host, err := harness.New()
	if err == nil {
		s := &soak{
			Host: host, random: rand.New(rand.NewPCG(*seed, 0)), project: filepath.Join(host.Dir, "project"), runtime: *sandbox,
			kills: map[string]int{}, interval: *interval, printed: map[string]settings{},
		}
		err = errors.Join(s.run(*count), host.Close())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
	fmt.Println("nothing was left behind")
}

func (s *soak) run(count int) error {
	files := map[string]string{
		"kbench.yaml": harness.ChainSpec + "min_speedup: 2\nlimits: {run: {memory: 64MiB, timeout: 1s}}\n",
		"reference.c": harness.Chain(8, ""),
		"other.yaml":  "version: 1\nlimits: {run: {pids: 77}}\n",
	}
	want := map[string][]report.Reason{}
	for i := range count {
		path, kind := fmt.Sprintf("candidates/%04d.c", i), kinds[s.random.IntN(len(kinds))]
		files[path], want[path] = fmt.Sprintf("%s/* %d */", kind.source, i), kind.reasons
	}
	if err := harness.WriteFiles(s.project, files); err != nil {
		return err
	}
	defer func() {
		if s.endNeighbour != nil {
			s.toggleNeighbour()
		}
	}()
	// The last third runs in one process, so that growth would show.
	var memory, descriptors []int64
	for done := 0; done < count; {
		var err error
		if done, memory, descriptors, err = s.attempt(done, count*2/3); err != nil {
			return err
		}
		if s.detours < len(changes) || s.random.IntN(3) == 0 {
			if err := s.detour(files, count); err != nil {
				return err
			}
		}
		if err := harness.Await(10*time.Second, s.Residue); err != nil {
			return err
		}
	}
	fmt.Println("struck:", s.kills, "resumes with other settings:", s.detours)
	// A candidate that was hit twice has an error, which resuming replaces.
	if _, _, _, err := s.attempt(count, 0); err != nil {
		return err
	}
	return errors.Join(s.checkRecords(want), s.checkNothingLost(), flat("bytes of memory", memory), flat("descriptors", descriptors))
}

func (s *soak) resume(more ...string) *exec.Cmd {
	args := []string{"run", ".", "--out", "out", "--resume", "--format", "jsonl", "--require", "nothing", "-q", "--runtime", s.runtime}
	return s.Command(s.project, append(args, more...)...)
}

// attempt runs kbench until it ends or is killed, and samples it at each new record.
// Once it has reached record calm, it is left in peace.
func (s *soak) attempt(done, calm int) (records int, memory, descriptors []int64, err error) {
	cmd := s.resume()
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return 0, nil, nil, err
	}
	lines := make(chan string)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(out); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	struck := false
	for strike := s.nextStrike(); ; {
		select {
		case <-strike:
			if max(done, records) < calm {
				s.strike(cmd.Process.Pid)
				struck, strike = true, s.nextStrike()
			}
		case line, open := <-lines:
			if !open {
				if err := cmd.Wait(); err != nil && !struck {
					return 0, nil, nil, fmt.Errorf("kbench failed by itself: %w", err)
				}
				return max(done, records), memory, descriptors, nil
			}
			s.note(line)
			if records++; records > max(done, calm) {
				resident, open := harness.Footprint(cmd.Process.Pid)
				memory, descriptors = append(memory, resident), append(descriptors, int64(open))
			}
		}
	}
}

func (s *soak) nextStrike() <-chan time.Time {
	return time.After(time.Duration(s.random.Int64N(int64(s.interval))))
}

func (s *soak) strike(kbench int) {
	name, signal, pids := "kbench", syscall.SIGKILL, []int{kbench}
	switch s.random.IntN(9) {
	case 0:
		name, signal = "kbench, gently", syscall.SIGTERM
	case 1:
		name, pids = "containerd", s.Processes("__daemon")
	case 2:
		name, pids = "the verifier", s.Tasks("verifier")
	case 3, 4:
		s.stop(kbench)
		return
	case 5, 6:
		s.toggleNeighbour()
		return
	}
	for _, pid := range pids {
		if syscall.Kill(pid, signal) == nil {
			s.kills[name]++
		}
	}
}

// toggleNeighbour starts a process that spins on each core, or ends those.
func (s *soak) toggleNeighbour() {
	if s.endNeighbour != nil {
		s.endNeighbour()
		s.endNeighbour = nil
	} else if stop, err := harness.Spin(runtime.NumCPU()); err == nil {
		s.endNeighbour = stop
		s.kills["a busy neighbour"]++
	}
}

// stop does what Ctrl-Z and fg do, with a pause that may outlast the candidates' timeout.
func (s *soak) stop(kbench int) {
	if syscall.Kill(kbench, syscall.SIGSTOP) == nil {
		s.kills["kbench, stopped"]++
		time.Sleep(time.Duration(s.random.Int64N(int64(3 * time.Second))))
		_ = syscall.Kill(kbench, syscall.SIGCONT) // it has not been waited for, so it is still there
	}
}

func (s *soak) checkRecords(want map[string][]report.Reason) error {
	text, err := os.ReadFile(filepath.Join(s.project, "out/results.jsonl"))
	records, parseErr := harness.Records(string(text))
	err = errors.Join(err, parseErr)
	for _, r := range records {
		if !slices.Contains(want[r.Candidate], r.Reason) { // which also catches a repeat
			err = errors.Join(err, fmt.Errorf("%s: want %v, got %s: %s", r.Candidate, want[r.Candidate], r.Reason, r.Message))
		}
		delete(want, r.Candidate)
	}
	if fmt.Println("records:", len(records)); len(want) > 0 {
		err = errors.Join(err, fmt.Errorf("%d records are missing", len(want)))
	}
	return err
}

func flat(what string, samples []int64) error {
	if len(samples) < 9 {
		return fmt.Errorf("only %d samples of %s", len(samples), what)
	}
	early, late := slices.Max(samples[:len(samples)/3]), slices.Max(samples[len(samples)*2/3:])
	if fmt.Printf("%s: at most %d early, and %d late\n", what, early, late); float64(late) > 1.25*float64(early) {
		return fmt.Errorf("%s grew", what)
	}
	return nil
}
