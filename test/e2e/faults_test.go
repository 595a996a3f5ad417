package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// syncBuffer can be read while a command writes to it.
type syncBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (s *syncBuffer) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.b.Write(p)
}

func (s *syncBuffer) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.b.String()
}

// background is a kbench that is still running. It ends with its test at the latest.
type background struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr syncBuffer
}

func (p project) start(args ...string) *background { return p.startCommand(p.command(args...)) }

func (p project) startCommand(cmd *exec.Cmd) *background {
	b := &background{t: p.t, cmd: cmd}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &b.stdout, &b.stderr, &syscall.SysProcAttr{Setpgid: true}
	var err error
	if cmd.Stdin == nil {
		b.stdin, err = cmd.StdinPipe()
	}
	must(p.t, errors.Join(err, cmd.Start()))
	p.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return b
}

// signal goes to the whole process group, as a terminal's and a CI runner's do.
func (b *background) signal(s syscall.Signal) { must(b.t, syscall.Kill(-b.cmd.Process.Pid, s)) }

// suspend returns once every thread has stopped, which can take a while beside a timing.
func (b *background) suspend() {
	b.signal(syscall.SIGSTOP)
	b.await("kbench to stop", func() bool {
		var info unix.Siginfo
		return unix.Waitid(unix.P_PID, b.cmd.Process.Pid, &info, unix.WSTOPPED|unix.WNOHANG, nil) == nil && info.Signo != 0
	})
}

func (b *background) send(path string) {
	_, err := fmt.Fprintln(b.stdin, path)
	must(b.t, err)
}

func (b *background) wait() harness.Result {
	_ = b.cmd.Wait()
	return harness.Result{Status: b.cmd.ProcessState.ExitCode(), Stdout: b.stdout.String(), Stderr: b.stderr.String()}
}

func (b *background) await(what string, happened func() bool) {
	b.t.Helper()
	must(b.t, harness.Await(60*time.Second*slowness, func() error {
		if happened() {
			return nil
		}
		return fmt.Errorf("still waiting for %s; stderr:\n%s", what, &b.stderr)
	}))
}

func hanging() []string {
	marks, _ := filepath.Glob(filepath.Join(host.StateDir(), "run/sessions/*/*/tmp/workspace/hanging"))
	return marks
}

// awaitHang returns once a worker has reached the statement hang, and the mark that it left.
func (b *background) awaitHang(seen ...string) string {
	b.t.Helper()
	var fresh []string
	b.await("a worker to hang", func() bool {
		fresh = slices.DeleteFunc(hanging(), func(mark string) bool { return slices.Contains(seen, mark) })
		return len(fresh) > 0
	})
	return fresh[0]
}

func kill(t *testing.T, pids []int) {
	t.Helper()
	if len(pids) == 0 {
		t.Fatal("nothing to kill")
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

func TestSignalsCleanUpAndKeepRecords(t *testing.T) {
	eachRuntimeInFull(t, func(t *testing.T, runtime string) {
		p := quickProject(t, "", files{"hangs.c": fast(hang)})
		signals := []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL}
		if runtime == "runc" { // kbench treats these like SIGTERM, whatever the runtime
			signals = append(signals, syscall.SIGINT, syscall.SIGHUP)
		}
		for _, signal := range signals {
			out := fmt.Sprint("out", int(signal))
			run := p.start("run", ".", "fast.c", "hangs.c", "reference.c", "--out", out, "--runtime", runtime, "--format", "json")
			run.awaitHang() // so the reference is frozen, and a third sandbox is waiting
			start := time.Now()
			run.signal(signal)
			result := run.wait()
			if signal == syscall.SIGKILL {
				must(t, harness.Await(5*time.Second, host.Residue))
			} else {
				must(t, host.Residue())
				if result.Status != 128+int(signal) || time.Since(start) > 5*time.Second || !strings.HasSuffix(result.Stdout, "]\n") {
					t.Errorf("%s after %s: %s", signal, time.Since(start), result)
				}
			}
			if records := parse(t, p.read(out+"/results.jsonl")); len(records) != 1 || records[0].Verdict != report.Keep {
				t.Errorf("after %s the records are %+v", signal, records)
			}
		}
	})
}

func TestSignalDuringABuild(t *testing.T) {
	p := chainProject(t, "build: {command: 'touch hanging; sleep 600'}\n", nil)
	run := p.start("run", ".", "fast.c")
	run.awaitHang()
	run.signal(syscall.SIGINT)
	if result := run.wait(); result.Status != 130 || result.Stdout != "" {
		t.Error(result)
	}
	must(t, host.Residue())
}

func TestGCRemovesOnlyDeadRuns(t *testing.T) {
	eachRuntimeInFull(t, func(t *testing.T, runtime string) {
		for _, collector := range [][]string{{"gc"}, {"exec", "true"}} {
			p := chainProject(t, "", files{"hangs.c": fast(hang)})
			victim := p.start("run", ".", "hangs.c", "--runtime", runtime)
			mark := victim.awaitHang()
			dead := host.Sessions()[0]
			kill(t, host.Processes("__guard")) // so that nobody cleans up
			live := p.start("exec", "--", "sh", "-c", "touch hanging; cat")
			live.await("the second run to queue", func() bool { return strings.Contains(live.stderr.String(), "waiting for the timed CPUs") })
			victim.signal(syscall.SIGKILL)
			victim.wait()
			live.awaitHang(mark)
			if !slices.Contains(host.Sessions(), dead) || len(host.Tasks("reference")) == 0 {
				t.Fatal("there is no residue to remove")
			}

			p.run(0, collector...)
			if sessions := host.Sessions(); len(sessions) != 1 || sessions[0] == dead {
				t.Errorf("after %v the sessions are %v, and %s was dead", collector, sessions, dead)
			}
			_, err := live.stdin.Write([]byte("still alive"))
			must(t, errors.Join(err, live.stdin.Close()))
			if result := live.wait(); result.Status != 0 || result.Stdout != "still alive" {
				t.Error(result)
			}
			must(t, host.Residue())
		}
	})
}

func TestResume(t *testing.T) {
	p := chainProject(t, "", files{"c/1.c": fast(""), "c/2.c": fast("return"), "c/3.c": "oops", "c/4.c": fast(hang), "c/5.c": fast("")})
	run := p.start("run", ".", "c", "--out", "out", "--format", "jsonl")
	run.awaitHang()
	run.await("three records", func() bool { return strings.Count(run.stdout.String(), "\n") == 3 })
	run.signal(syscall.SIGKILL)
	printed := run.wait().Stdout
	stored := p.read("out/results.jsonl")
	if printed != stored || len(parse(t, stored)) != 3 {
		t.Fatalf("printed:\n%s\nstored:\n%s", printed, stored)
	}
	contains(t, "the refusal", p.run(2, "run", ".", "c", "--out", "out").Stderr, "--resume")

	p.write(files{"out/results.jsonl": stored + stored[:100], "c/4.c": fast(""), "c/2.c": fast("")})
	result := p.run(0, "run", ".", "c", "--out", "out", "--resume", "--format", "jsonl")
	lacks(t, "the progress", result.Stderr, "c/1.c", "c/3.c")
	final := p.read("out/results.jsonl")
	before := strings.SplitAfter(stored, "\n")
	contains(t, "the results", final, before[0], before[2])
	for _, text := range []string{final, result.Stdout} {
		var kept []string
		for _, r := range parse(t, text) {
			kept = append(kept, fmt.Sprint(r.Candidate, r.Verdict))
		}
		if slices.Sort(kept); fmt.Sprint(kept) != "[c/1.ckeep c/2.ckeep c/3.creject c/4.ckeep c/5.ckeep]" {
			t.Errorf("after resuming: %v", kept)
		}
	}
	// Another spec's verdicts are not this one's.
	p.write(files{"reference.c": fast("")})
	p.run(1, "run", ".", "c/1.c", "--out", "out", "--resume")
}

func TestACandidateOutlivesTheDaemonAndTheVerifier(t *testing.T) {
	eachRuntimeInFull(t, func(t *testing.T, runtime string) {
		p := quickProject(t, "", files{"pauses.c": fast(once(`close(creat("hanging", 0600)); while (access("go-on", F_OK) != 0) usleep(1000)`))})
		p.write(files{"again.c": p.read("pauses.c")})
		run := p.start("run", ".", "pauses.c", "again.c", "--runtime", runtime, "--require", "all")
		goOn := func(hanging string) { must(t, os.WriteFile(filepath.Join(filepath.Dir(hanging), "go-on"), nil, 0o644)) }

		first := run.awaitHang()
		killed := host.Processes("__daemon")
		kill(t, killed)
		run.awaitNewDaemon(killed)
		goOn(first)

		second := run.awaitHang(first)
		kill(t, host.Tasks("verifier"))
		goOn(run.awaitHang(first, second))

		result := run.wait()
		if result.Status != 0 {
			t.Error(result)
		}
		contains(t, "stderr", result.Stderr, "retrying again.c: the verifier stopped answering")
		lacks(t, "stderr", result.Stderr, "containerd lost")
	})
}

func TestFullResultsDisk(t *testing.T) {
	p := chainProject(t, "", files{"disk/.keep": ""})
	must(t, syscall.Mount("test", p.path("disk"), "tmpfs", 0, "size=12k"))
	defer func() { must(t, syscall.Unmount(p.path("disk"), 0)) }()
	for i := range 30 {
		p.write(files{fmt.Sprintf("c/%02d.c", i): ""})
	}
	result := p.run(3, "run", ".", "c", "--out", "disk", "--format", "jsonl")
	contains(t, "stderr", result.Stderr, "no space left", "--resume")
	if stored := p.read("disk/results.jsonl"); stored != result.Stdout || len(parse(t, stored)) == 0 {
		t.Errorf("stored:\n%s\nprinted:\n%s", stored, result.Stdout)
	}
	must(t, syscall.Mount("", p.path("disk"), "", syscall.MS_REMOUNT, "size=1m"))
	p.run(1, "run", ".", "c", "--out", "disk", "--resume")
	if records := parse(t, p.read("disk/results.jsonl")); len(records) != 30 {
		t.Errorf("%d records after resuming", len(records))
	}
}

func TestFourAtOnce(t *testing.T) {
	inFull(t)
	p := chainProject(t, "", files{"same.c": harness.Chain(8, "")})
	var runs []*background
	for i := range 4 {
		runs = append(runs, p.start("run", ".", "fast.c", "same.c", "--format", "jsonl", "--cache", "cache", "--out", fmt.Sprint(i)))
	}
	runs[0].await("four sessions", func() bool { return len(host.Sessions()) == 4 && len(host.Tasks("verifier")) > 0 })
	if daemons := host.Processes("__daemon"); len(daemons) != 1 {
		t.Errorf("daemons: %v", daemons)
	}
	var progress string
	for _, run := range runs {
		result := run.wait()
		records := parse(t, result.Stdout)
		if progress += result.Stderr; result.Status != 0 || len(records) != 2 {
			t.Fatal(result)
		}
		if fast, same := *records[0].Speedup, *records[1].Speedup; fast < 4 || fast > 16 || same < 0.5 || same > 2 {
			t.Errorf("a true 8x measured %.2f, and a true 1x %.2f", fast, same)
		}
	}
	log := slices.Concat(p.log("0"), p.log("1"), p.log("2"), p.log("3"))
	timings := log.Leases("timing")
	slices.SortFunc(timings, func(a, b harness.Span) int { return a.From.Compare(b.From) })
	for i := 1; i < len(timings); i++ {
		if timings[i].From.Before(timings[i-1].To) {
			t.Errorf("two timings at once: %v", timings[i-1:i+1])
		}
	}
	if n := log.BuildsUnderLease(); n > 0 || len(timings) < 12 {
		t.Errorf("%d builds ran on the CPUs of %d timings", n, len(timings))
	}
	contains(t, "the progress", progress, "waiting for the timed CPUs: process")
	if entries, _ := os.ReadDir(p.path("cache")); len(entries) != 3 {
		t.Errorf("the cache holds %v", entries)
	}
}

func TestOutputBelongsToTheSudoUser(t *testing.T) {
	p := newProject(t, nil)
	for _, args := range [][]string{{"init", "--example", "reduction", "a/b"}, {"run", "a/b", "a/b/candidates/vectorised.c", "--out", "c/d", "--cache", "e/f"}} {
		cmd := exec.Command("sh", append([]string{"-c", `umask 077; exec "$@"`, "sh", host.Binary}, args...)...)
		cmd.Dir, cmd.Env = p.dir, append(host.Env(), "SUDO_UID=1234", "SUDO_GID=4321")
		p.finish(0, cmd)
	}
	must(t, filepath.Walk(p.dir, func(path string, info fs.FileInfo, err error) error {
		if stat := info.Sys().(*syscall.Stat_t); path != p.dir && (stat.Uid != 1234 || stat.Gid != 4321) {
			t.Errorf("%s belongs to %d:%d", path, stat.Uid, stat.Gid)
		}
		return err
	}))
}

func TestClosedPipeStopsTheRun(t *testing.T) {
	p := chainProject(t, "", files{"a.c": "", "b.c": fast(hang)})
	r, w, err := os.Pipe()
	must(t, errors.Join(err, r.Close()))
	defer w.Close()
	cmd := p.command("run", ".", "a.c", "b.c")
	cmd.Stdout = w
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 141 {
		t.Error(err)
	}
	must(t, host.Residue())
}
