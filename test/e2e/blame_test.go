package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// Each cause here is tried twice: as the host's doing, and as a candidate's imitation of it.

// ask sends a path to a run that reads them, lets meanwhile act, and returns the record.
func (b *background) ask(path string, meanwhile ...func()) report.Record {
	b.t.Helper()
	lines := strings.Count(b.stdout.String(), "\n")
	b.send(path)
	for _, act := range meanwhile {
		act()
	}
	b.await("a record", func() bool { return strings.Count(b.stdout.String(), "\n") > lines })
	return parse(b.t, b.stdout.String())[lines]
}

// end closes the input of such a run, and returns its standard error.
func (b *background) end() string {
	must(b.t, b.stdin.Close())
	return b.wait().Stderr
}

// after returns kbench's command, started by a shell that runs script first.
func (p project) after(script string, args ...string) *exec.Cmd {
	cmd := p.command(args...)
	cmd.Path, cmd.Args = "/bin/bash", append([]string{"bash", "-ec", script + `; exec "$@"`, "bash"}, cmd.Args...)
	return cmd
}

// waits marks its first call, and then waits to be let go.
const waits = `close(creat("hanging", 0600)); while (access("go-on", F_OK) != 0) usleep(1000)`

func letGo(t *testing.T, mark string) {
	must(t, os.WriteFile(filepath.Join(filepath.Dir(mark), "go-on"), nil, 0o644))
}

func TestAKillFromOutsideIsNoCrash(t *testing.T) {
	eachRuntimeInFull(t, func(t *testing.T, runtime string) {
		p := quickProject(t, "", files{
			"waits.c": fast(once(waits)), "exits.c": fast("_exit(137)"), "raises.c": fast("raise(SIGSEGV)"),
			"recurses.c": fast("volatile char frame[1 << 20]; frame[0] = 1; chain(x, y); frame[1] = frame[0]"),
			// The kernel's own SIGKILL, at a limit on CPU time, would look like one from outside.
			"limits.c": fast(`uint64_t none[2] = {0, 0};
				for (long high = 0; high < 2; high++) syscall(SYS_prlimit64, 0, high << 32, none, 0), syscall(SYS_setrlimit, high << 32, none);
				for (volatile int i = 0; i < 50000000; i++) continue;
				abort()`),
		})
		p.write(files{"limits.c": "#define _GNU_SOURCE\n#include <sys/syscall.h>\n" + p.read("limits.c")})
		run := p.start("run", ".", "-", "--runtime", runtime, "--format", "jsonl")
		var seen []string
		killIt := func() {
			seen = append(seen, run.awaitHang(seen...))
			kill(t, host.Tasks("candidate"))
		}
		expectCorrect(t, run.ask("waits.c", killIt, func() { letGo(t, run.awaitHang(seen...)) }))
		expect(t, run.ask("exits.c"), report.Crashed)
		expect(t, run.ask("limits.c"), report.Crashed)
		expect(t, run.ask("raises.c"), report.Crashed, "SIGSEGV")
		expect(t, run.ask("recurses.c"), report.Crashed, "SIGSEGV", "limits.run.stack")
		run.end()
	})
}

func TestCtrlZRejectsNothing(t *testing.T) {
	const talks = `for (int i = 0; i < 1000; i++) printf("%999d\n", i)` // more than the pipes hold
	p := quickProject(t, `limits: {build: {timeout: 1500ms}}
build: {command: 'if grep -q SLOW kernel.c; then touch hanging; until [ -e go-on ]; do sleep 0.02; done; seq 100000; fi; cc -shared -fPIC kernel.c -o $KBENCH_OUTPUT'}
`, files{"builds.c": fast("/* SLOW */"), "talks.c": fast(once(waits + ";" + talks)), "stops.c": fast("kill(-1, SIGCONT); kill(0, SIGCONT);" + hang)})
	run := p.start("run", ".", "-", "--format", "jsonl")
	var seen []string
	suspend := func() {
		seen = append(seen, run.awaitHang(seen...))
		run.suspend()
		letGo(t, seen[len(seen)-1])
		time.Sleep(1700 * time.Millisecond) // past the timeout
		run.signal(syscall.SIGCONT)
	}
	expectCorrect(t, run.ask("builds.c", suspend))
	expectCorrect(t, run.ask("talks.c", suspend, func() { letGo(t, run.awaitHang(seen...)) }))
	expect(t, run.ask("stops.c"), report.Timeout)
	contains(t, "stderr", run.end(), "retrying talks.c: kbench was stopped")
}

func TestTooManyJobsTimeNoBuildOut(t *testing.T) {
	inFull(t)
	untimed(t)
	// Each build needs a quarter of a second of CPU time, and all share one CPU.
	p := apart(t) // or the daemon of later tests could be left on that CPU
	p.write(files{
		"reference.c": fast(""), "c/spins.c": "while :; do :; done", "c/sleeps.c": "sleep 600",
		"kbench.yaml": strings.Replace(harness.ChainSpec, "reference.c", "{path: reference.c, build: {}}", 1) +
			"limits: {build: {timeout: 1s}}\nbuild: {command: 'bash kernel.c && echo > $KBENCH_OUTPUT'}\n",
	})
	for i := range 8 {
		p.write(files{fmt.Sprint("c/works", i, ".c"): fmt.Sprintf(
			`until read -r ns _ < /proc/$$/schedstat && ((ns > 250000000)); do for i in {1..2000}; do :; done; done # %d`, i)})
	}
	result := harness.Run(p.after(`taskset -pc "$(grep -oP 'Cpus_allowed_list:\s*\K\d+' /proc/$$/status)" $$ > /dev/null`, "build", ".", "c", "--jobs", "10", "--format", "jsonl"))
	records := parse(t, result.Stdout)
	if len(records) != 10 {
		t.Fatal(result)
	}
	for _, r := range records {
		if !strings.Contains(r.Candidate, "works") {
			expect(t, r, report.Timeout, "limits.build.timeout")
		} else if r.Compiled == nil || !*r.Compiled {
			t.Errorf("%s: %s", r.Candidate, r.Message)
		}
	}
}

func TestARunOutlivesItsCompilerAndItsBinary(t *testing.T) {
	p := quickProject(t, "", files{
		"tools/bin/cc": "#!/bin/sh\nexec /usr/bin/cc \"$@\"\n", "later.c": fast("/* built later */"),
		"imitates.c": "#error sh: 1: cc: not found", "many/kernel.c": fast(""),
	})
	for i := range 700 { // their names are too long for one argument
		p.write(files{fmt.Sprint("many/", strings.Repeat("x", 200), i, ".c"): ""})
	}
	binary, err := os.ReadFile(host.Binary)
	must(t, errors.Join(err, os.WriteFile(p.path("kbench"), binary, 0o755), os.Chmod(p.path("tools/bin/cc"), 0o755)))
	cmd := p.command("run", ".", "-", "--toolchain", "tools", "--format", "jsonl")
	cmd.Path = p.path("kbench")
	run := p.startCommand(cmd)
	expect(t, run.ask("imitates.c"), report.BuildFailed, "not found")
	must(t, errors.Join(os.Remove(cmd.Path), os.Rename(p.path("tools/bin/cc"), p.path("away"))))
	expect(t, run.ask("later.c"), report.SandboxFailed, "the toolchain no longer builds the reference")
	must(t, os.Rename(p.path("away"), p.path("tools/bin/cc")))
	expectCorrect(t, run.ask("later.c"), run.ask("many"))
	run.end()
}

// enclose makes a cgroup in each of some controllers. It returns how to set their files, and a script that joins them.
func enclose(t *testing.T, controllers ...string) (set func(v1, v2, value string), join string) {
	name := fmt.Sprint("enclosing-", os.Getpid())
	own, err := os.ReadFile("/proc/self/cgroup")
	must(t, err)
	dirs, joins := map[string]string{}, []string{}
	makeDir := func(dir string) {
		must(t, os.Mkdir(dir, 0o755))
		t.Cleanup(func() { must(t, harness.Await(30*time.Second, func() error { return os.Remove(dir) })) })
	}
	if cgroup.Unified() {
		dir := "/sys/fs/cgroup/" + name
		makeDir(dir)
		makeDir(dir + "/caller")
		dirs[""], joins = dir, []string{"echo $$ > " + dir + "/caller/cgroup.procs"}
	}
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if controller, _, _ := strings.Cut(fields[1], ","); slices.Contains(controllers, controller) {
			dirs[controller] = filepath.Join("/sys/fs/cgroup", controller, fields[2], name)
			makeDir(dirs[controller])
			joins = append(joins, "echo $$ > "+dirs[controller]+"/cgroup.procs")
		}
	}
	return func(v1, v2, value string) {
		controller, _, _ := strings.Cut(v1, ".")
		path := filepath.Join(dirs[controller], v1)
		if cgroup.Unified() {
			path = filepath.Join(dirs[""], v2)
		}
		must(t, os.WriteFile(path, []byte(value), 0o644))
	}, strings.Join(joins, "; ")
}

func TestEnclosingLimitsAreTheHosts(t *testing.T) {
	set, join := enclose(t, "pids", "memory", "cpu")
	set("pids.max", "pids.max", "300")
	set("memory.limit_in_bytes", "memory.max", fmt.Sprint(600<<20))
	p := apart(t) // so that its daemon starts in those cgroups
	p.write(files{
		"reference.c": fast(""), "large.yaml": harness.ChainSpec + "window_data: 200MiB\n",
		"roomy.yaml": "version: 1\nlimits: {run: {pids: 1000, timeout: 5m}}\n", "tight.yaml": "version: 1\nlimits: {run: {pids: 16, timeout: 5m}}\n",
	})
	contains(t, "the refusal", p.finish(3, p.after(join, "run", "large.yaml", "reference.c")).Stderr, "MiB of memory is available")
	forks := func(policy string) string {
		return harness.Run(p.after(join, "exec", "--policy", policy, "--", "sh", "-c", "while :; do sleep 600 & done")).Stderr
	}
	contains(t, "stderr", forks("roomy.yaml"), "within its own limit", "allows 300 in all")
	contains(t, "stderr", forks("tight.yaml"), "limits.run.pids")

	set("cpu.cfs_quota_us", "cpu.max", "150000")
	p.write(files{
		"kbench.yaml": harness.ChainSpec + smallArenas + "min_speedup: 0\nrounds: 5\nlimits: {run: {pids: 1000}}\n",
		"forks.c":     fast(forkBomb), "memory.c": fast(memoryBomb),
	})
	run := p.startCommand(p.after(join, "run", ".", "-", "--format", "jsonl"))
	expect(t, run.ask("forks.c"), report.SandboxFailed, "allows 300 in all")
	expect(t, run.ask("memory.c"), report.SandboxFailed, "allows 600MiB in all")
	contains(t, "the warnings", fmt.Sprint(run.ask("reference.c").Warnings), "a quota of 1.5 CPUs")
	run.end()
}

func TestTasksInheritNoUlimit(t *testing.T) {
	untimed(t)
	p, usual := apart(t), newProject(t, nil)
	for _, runtime := range harness.Runtimes {
		args := []string{"exec", "--runtime", runtime, "--", "bash", "-c", "head -c 3000000 /dev/zero > large && ulimit -a"}
		got := p.finish(0, p.after("ulimit -S -n 300 -f 2000 -t 500 -u 5000 -d 30000000 -s 1024 -l 0 -i 100 -q 100", args...)).Stdout
		if want := usual.run(0, args...).Stdout; got != want {
			t.Errorf("%s under low limits:\n%s\nusually:\n%s", runtime, got, want)
		}
	}
}

func TestAMissingNinjaIsTheHostsFault(t *testing.T) {
	untimed(t)
	const imitates = "import torch.utils.cpp_extension\nclass ModelNew: pass\nraise RuntimeError('Ninja is required to load C++ extensions')\n"
	p := squaresProject(t, files{"inline.py": harness.Inline("// no ninja", ""), "imitates.py": imitates})
	build := func(path string) report.Record {
		result := harness.Run(p.command("build", ".", path, "--format", "jsonl"))
		records := parse(t, result.Stdout)
		if len(records) != 1 {
			t.Fatal(result)
		}
		return records[0]
	}
	expect(t, build("imitates.py"), report.BuildFailed, "Ninja is required")

	// This environment has the other's packages, and none of its programs but Python.
	torch, err := filepath.EvalSymlinks(inBin(t, "torch"))
	must(t, err)
	python, err := os.ReadFile(torch + "/bin/python3")
	must(t, errors.Join(err, os.MkdirAll(p.path("bare/bin"), 0o755), os.WriteFile(p.path("bare/bin/python3"), python, 0o755)))
	from, to := torch, p.path("bare")
	for _, next := range []string{"lib", "python3.*", "site-packages", "torch", "bin"} { // there, torch wants a program that is a link to bin/
		inner, err := filepath.Glob(filepath.Join(from, next))
		must(t, err)
		from = inner[len(inner)-1]
		to = filepath.Join(to, filepath.Base(from))
		_ = os.Remove(to) // the link that the last turn made
		entries, err := os.ReadDir(from)
		must(t, errors.Join(err, os.Mkdir(to, 0o755)))
		for _, entry := range entries {
			must(t, os.Symlink(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())))
		}
	}
	must(t, errors.Join(os.Remove(to+"/torch_shm_manager"), os.WriteFile(to+"/torch_shm_manager", nil, 0o755)))
	p.env = nil
	p.write(files{"kbench.yaml": squaresSpec + fmt.Sprintf("toolchains: [bare, %q]\n", torch+"/lib")})
	expect(t, build("inline.py"), report.SandboxFailed, "tasks have no ninja")
}

func TestANeighboursGPUFaultIsNoCrash(t *testing.T) {
	p := newGPUProject(t)
	p.write(files{"waits.cu": harness.OnGPU(1, once(waits))})
	run := p.start("run", ".", "-", "--gpus", "0", "--format", "jsonl")
	var mark string
	r := run.ask("waits.cu", func() {
		mark = run.awaitHang()
		p.set("foreign", 0, os.Getpid())
		p.set("xid", 0, 31)
		letGo(t, mark)
		run.await("a retry", func() bool { return strings.Contains(run.stderr.String(), "retrying") || run.stdout.String() != "" })
		p.set("foreign", 0, 0)
		letGo(t, run.awaitHang(mark))
	})
	expectCorrect(t, r)
	contains(t, "stderr", run.end(), "XID 31", "while another program was using it")
}
