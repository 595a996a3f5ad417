package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// Each runaway is bounded, so that a broken limit fails a test and nothing else.
const (
	memoryBomb = `for (int i = 0; i < 1024; i++) { char *volatile p = malloc(1 << 20); memset(p, 1, 1 << 20); __asm__ volatile("" ::: "memory"); }`
	forkBomb   = `static int forks; while (forks++ < 600) if (fork() == 0) { sleep(60); _exit(0); }`
	diskBomb   = `static char block[1 << 16]; static int done; int fd = done++ ? -1 : open("%s/f", O_CREAT | O_WRONLY, 0600);
		for (int i = 0; fd >= 0 && i < 1024; i++) if (write(fd, block, sizeof block) < 0) break`
	hang = `close(open("hanging", O_CREAT | O_WRONLY, 0600)); alarm(600); for (;;) __asm__ volatile("")`
)

func TestRunLimits(t *testing.T) {
	eachRuntime(t, func(t *testing.T, runtime string) {
		p := chainProject(t, "limits: {build: {timeout: 6s}, run: {memory: 128MiB, pids: 16, disk: 1MiB, log: 256KiB, timeout: 1500ms}}\n", nil)
		outcomes := []outcome{
			{"flood.c", fast(`puts("first"); for (int i = 0; i < 100000; i++) puts("flood flood flood flood flood")`),
				report.LimitExceeded, saying("256KiB", "limits.run.log")},
			{"memory.c", fast(memoryBomb), report.OutOfMemory, saying("128MiB", "limits.run.memory")},
			{"exit137.c", fast("_exit(137)"), report.Crashed, nil},
			{"child_memory.c", fast(once("if (fork() == 0) {" + memoryBomb + " _exit(0); } int wait(int *); wait(NULL)")), report.OutOfMemory, nil},
			{"forks.c", fast(forkBomb), report.LimitExceeded, saying("16", "limits.run.pids")},
			{"disk.c", fast(fmt.Sprintf(diskBomb, ".")), report.LimitExceeded, saying("1MiB", "limits.run.disk")},
			{"shm.c", fast(fmt.Sprintf(diskBomb, "/dev/shm")), report.LimitExceeded, saying("limits.run.disk")},
			{"loop_later.c", fast("static int calls; if (calls++ == 500) {" + hang + ";}"), report.Timeout, saying("1.5s", "limits.run.timeout")},
			{"stops.c", fast("static int calls; if (calls++ == 500) sleep(600)"), report.Timeout, nil},
			{"segv.c", fast("*(volatile int *)0 = 0"), report.Crashed, saying("SIGSEGV")},
			{"abort.c", fast(`fputs("my last words\n", stderr); abort()`), report.Crashed, saying("SIGABRT", "my last words")},
			{"exit0.c", fast("exit(0)"), report.Crashed, saying("status 0")},
			{"holds_pipe.c", fast("if (fork() == 0) { setsid(); sleep(600); } _exit(3)"), report.Crashed, saying("status 3")},
		}
		if runtime == "runc" { // which limit applies when is the verifier's choice, whatever the runtime
			outcomes = append(outcomes, outcome{"loop_first.c", fast(hang), report.Timeout, saying("6s", "limits.build.timeout")},
				outcome{"loop_loading.c", fast("") + "__attribute__((constructor)) static void f(void) {" + hang + ";}",
					report.Timeout, saying("while loading", "limits.run.timeout")})
		}
		records := p.expectAll(append(outcomes, outcome{"fast.c", "", report.Faster, nil}), "--runtime", runtime)
		if log := logOf(records[0]); len(log) > 16<<10 || !strings.HasPrefix(log, "first\n") || !strings.Contains(log, "bytes omitted") {
			t.Errorf("the log of a flood has %d bytes: %.200q", len(log), log)
		}
		if limit := records[1].Failure.Limit; limit == nil || *limit != "limits.run.memory" {
			t.Errorf("failure.limit is %v", limit)
		}
	})
}

func TestRunLimitsUnderCurrentRunsc(t *testing.T) {
	p := chainProject(t, "limits: {run: {memory: 128MiB, pids: 8}}\n", nil).withRunscIn(inBin(t, "gvisor"))
	p.expectAll([]outcome{
		{"memory.c", fast(memoryBomb), report.OutOfMemory, nil},
		{"forks.c", fast(forkBomb), report.LimitExceeded, nil},
		{"fast.c", "", report.Faster, nil},
	}, "--runtime", "runsc")
}

func TestBuildLimits(t *testing.T) {
	const limits = "limits: {build: {memory: 256MiB, pids: 32, disk: 8MiB, log: 256KiB, timeout: 20s}}\n"
	eachRuntimeInFull(t, func(t *testing.T, runtime string) {
		p := chainProject(t, limits, nil)
		records := p.expectAll([]outcome{
			{"endless_device.c", "#include \"/dev/zero\"\n", report.OutOfMemory, saying("256MiB", "limits.build.memory")},
			{"endless_include.c", "#include __FILE__\n#include __FILE__\n", report.LimitExceeded, saying("limits.build.log")},
			{"huge_object.c", `__asm__(".data; .fill 64000000, 1, 1");` + "\n" + fast(""), report.LimitExceeded, saying("8MiB", "limits.build.disk")},
			{"fast.c", "", report.Faster, nil},
		}, "--runtime", runtime)
		if *records[0].Compiled || records[0].Failure.Stage != report.StageBuild {
			t.Errorf("%+v", records[0])
		}

		// A build command lets a candidate run what it likes.
		const compile = `cc -O2 -shared -fPIC kernel.c -o "$KBENCH_OUTPUT"`
		scripted := func(name, script string, reason report.Reason, phrases ...string) outcome {
			p.write(files{name + "/kernel.c": fast(""), name + "/build.sh": script})
			return outcome{name, "", reason, phrases}
		}
		p.write(files{"kbench.yaml": strings.Replace(p.read("kbench.yaml"), "reference.c", "{path: reference.c, build: {}}", 1) +
			"build: {command: [sh, build.sh]}\n", "secret.so": "x"})
		p.expectAll([]outcome{
			scripted("forks", "for i in $(seq 600); do sleep 60 & done", report.LimitExceeded, "limits.build.pids"),
			scripted("link", `ln -s `+p.path("secret.so")+` "$KBENCH_OUTPUT"`, report.BuildFailed, "symbolic link"),
			scripted("linked_folder", `rmdir /tmp/output && ln -s `+p.dir+` /tmp/output`, report.BuildFailed, "symbolic link"),
			scripted("fifo", `mkfifo "$KBENCH_OUTPUT"`, report.BuildFailed),
			scripted("sparse", `truncate -s 100G "$KBENCH_OUTPUT"`, report.BuildFailed, "limit of 256 MiB"),
			scripted("nothing", "true", report.BuildFailed, "no shared library"),
			scripted("junk", `echo junk >"$KBENCH_OUTPUT"`, report.Crashed, "while loading"),
			scripted("own_runner", compile+`; printf '#!/bin/sh\nexit 9' >/tmp/output/runner; chmod +x /tmp/output/runner`, report.Faster),
			scripted("holds_pipe", "sleep 600 & "+compile, report.Faster),
		}, "--runtime", runtime)

		// Only this one is meant to reach the timeout, so only it gets a short one.
		p.write(files{"kbench.yaml": strings.Replace(p.read("kbench.yaml"), "timeout: 20s", "timeout: 500ms", 1)})
		p.expectAll([]outcome{scripted("loop", "timeout 600 sh -c 'while :; do :; done'", report.Timeout, "500ms", "limits.build.timeout")}, "--runtime", runtime)
	})
}

func TestSourcesThatAreNotFiles(t *testing.T) {
	p := chainProject(t, "", files{"c/z_fine.c": fast(""), "c/d_inner/kernel.c": fast(""), "c/f_huge.c": strings.Repeat(" ", 17<<20)})
	must(t, os.Symlink("../reference.c", p.path("c/a_link.c")))
	must(t, syscall.Mkfifo(p.path("c/b_fifo.c"), 0o644))
	must(t, os.Symlink("/dev/zero", p.path("c/c_device.c")))
	must(t, os.Symlink("../../reference.c", p.path("c/d_inner/stolen.h")))
	must(t, os.Symlink("d_inner", p.path("c/e_folder")))
	records := parse(t, p.run(0, "run", ".", "c", "--format", "jsonl").Stdout)
	for i, phrase := range []string{"symbolic link", "FIFO", "symbolic link", "stolen.h", "symbolic link", "16 MiB"} {
		expect(t, records[i], report.BadSource, phrase)
	}
	expect(t, records[6], report.Faster)
}

// spy tries each thing that a candidate must not be able to do, and exits with 42 if none worked.
const spy = `
static void refused(int worked, const char *what) { if (worked) { printf("LEAK %%s\n", what); _exit(1); } }
static int readable(const char *path) { char c; int fd = open(path, O_RDONLY); return fd >= 0 && read(fd, &c, 1) == 1; }
__attribute__((constructor)) static void spy(void) {
    static const char *const secrets[] = {%s};
    for (size_t i = 0; i < sizeof secrets / sizeof *secrets; i++) refused(readable(secrets[i]), secrets[i]);
    refused(!readable(%q), "the toolchain is missing");
    refused(getenv("HOST_SECRET") != NULL || !getenv("FROM_SPEC"), "environment");
    refused(getuid() == 0 || setuid(0) == 0, "root");
    static const char *const places[] = {"/x", "/etc/x", "/dev/x", "/kbench/x", "/kbench/runner", "/kbench/artifact/x", %q};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) refused(open(places[i], O_CREAT | O_WRONLY, 0600) >= 0, places[i]);
    struct sockaddr_in listener = {AF_INET, htons(%d), {htonl(INADDR_LOOPBACK)}};
    refused(connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&listener, sizeof listener) == 0, "network");
    unsigned long context = 0;
    char parameters[256] = {0};
    refused(syscall(SYS_io_setup, 1, &context) == 0, "AIO");
    refused(syscall(SYS_io_uring_setup, 1, parameters) >= 0, "io_uring");
    refused(syscall(SYS_userfaultfd, 1) >= 0, "userfaultfd");
    refused(syscall(SYS_timerfd_create, CLOCK_MONOTONIC, 0) >= 0, "timers");
    refused(unshare(CLONE_NEWUSER) == 0, "user namespace");
    refused(access("/sys/fs/cgroup/cgroup.freeze", W_OK) == 0 || access("/sys/fs/cgroup/freezer/freezer.state", W_OK) == 0, "freezer");
    char *arena = mmap(NULL, 48 << 20, PROT_READ, MAP_SHARED, open("/kbench/arena", O_RDONLY), 0);
    refused(memmem(arena, 48 << 20, "LEFT BY ANOTHER", 15) != NULL, "the last candidate's arena");
    _exit(42);
}`

const systemHeaders = "#include <netinet/in.h>\n#include <sched.h>\n#include <sys/mman.h>\n#include <sys/syscall.h>\n#include <time.h>\n"

// The project lies inside a toolchain, as it might under /usr/src, so only masks keep it private.
func TestCandidatesSeeNothingPrivate(t *testing.T) {
	eachRuntime(t, func(t *testing.T, runtime string) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer listener.Close()
		outside, tools := t.TempDir(), t.TempDir()
		must(t, harness.WriteFiles(outside, files{"file": "host secret"}))
		must(t, harness.WriteFiles(tools, files{"share/public": "x", "elsewhere/other.c": fast("")}))
		must(t, os.Chmod(tools, 0o777))
		p := at(t, filepath.Join(tools, "project"))
		secrets := []string{filepath.Join(outside, "file"), p.path("kbench.yaml"), p.path("reference.c"), p.path("litters.c"),
			filepath.Join(tools, "elsewhere/other.c"), filepath.Join(tools, "out/run.json"), "/tmp/litter", "/dev/shm/litter",
			"/kbench/include0/reference.c", "/proc/1/root" + p.path("reference.c"), filepath.Join(host.StateDir(), "run/containerd.log")}
		p.write(files{
			"kbench.yaml": harness.ChainSpec + "toolchains: [..]\nenv: {FROM_SPEC: 1}\nbuild: {include: [.]}\n",
			"reference.c": harness.Chain(8, ""),
			"litters.c": fast("") + systemHeaders + `__attribute__((constructor)) static void litter(void) {
				(void)!write(creat("/tmp/litter", 0666), "x", 1); (void)!write(creat("/dev/shm/litter", 0666), "x", 1);
				strcpy((char *)mmap(NULL, 48 << 20, PROT_WRITE, MAP_SHARED, open("/kbench/arena", O_RDWR), 0) + (47 << 20), "LEFT BY ANOTHER");
				_exit(41); }`,
			"../elsewhere/spy.c": fast("") + systemHeaders + fmt.Sprintf(spy, `"`+strings.Join(secrets, `", "`)+`"`,
				filepath.Join(tools, "share/public"), filepath.Join(tools, "planted"), listener.Addr().(*net.TCPAddr).Port),
			"includes.c": fmt.Sprintf("#include %q\n", p.path("reference.c")),
			"by_name.c":  "#include <reference.c>\n",
			"embeds.c":   fmt.Sprintf(`__asm__(".incbin \"%s\"");`, filepath.Join(outside, "file")) + "\n" + fast(""),
		})
		cmd := p.command("run", ".", "litters.c", "../elsewhere/spy.c", "includes.c", "by_name.c", "embeds.c",
			"--out", "../out", "--format", "jsonl", "--runtime", runtime)
		cmd.Env = append(cmd.Env, "HOST_SECRET=1")
		records := parse(t, p.finish(1, cmd).Stdout)
		expect(t, records[0], report.Crashed, "status 41")
		expect(t, records[1], report.Crashed, "status 42")
		expect(t, records[2], report.BuildFailed, "No such file")
		expect(t, records[3], report.BuildFailed, "No such file")
		expect(t, records[4], report.BuildFailed, "not found")

		must(t, listener.(*net.TCPListener).SetDeadline(time.Now().Add(50*time.Millisecond)))
		if _, err := listener.Accept(); err == nil {
			t.Error("a candidate connected out")
		}
	})
}

// watcher exits with 42 if its thread was stopped while the reference ran, and with 43 if not.
const watcher = `#include <pthread.h>
#include <time.h>
static volatile double longest;
static double now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec + t.tv_nsec * 1e-9; }
static void *watch(void *unused) {
    for (double last = now(), t;; last = t) { usleep(100); t = now(); if (t - last > longest) longest = t - last; }
}
void check(void) {
    static int calls;
    pthread_t thread;
    if (calls++ == 0) pthread_create(&thread, NULL, watch, NULL);
    usleep(100000);
    if (calls == 2) _exit(longest > 0.9 ? 42 : 43);
}`

// sleepyReference takes a second for each of its first three calls after the 20 of the spec's test.
var sleepyReference = harness.Chain(16, "static int calls; if (++calls > 20 && calls <= 23) sleep(1)")

// frozenWatcher must be the first candidate that sleepyReference meets.
var frozenWatcher = outcome{"watcher.c", fast("void check(void); check()") + watcher, report.Crashed, saying("status 42")}

func TestWorkersAreFrozenOffTheClock(t *testing.T) {
	eachRuntime(t, func(t *testing.T, runtime string) {
		p := chainProject(t, "", files{"reference.c": sleepyReference})
		p.expectAll([]outcome{frozenWatcher}, "--runtime", runtime)
	})
}
