package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/tensor"
	"github.com/kbench-dev/kbench/test/harness"
)

var figures = regexp.MustCompile(`\d+\.\d+(e[-+]\d+)?|['‘’]`)

func TestReadmeTranscript(t *testing.T) {
	p := at(t, "../..")
	_, rest, _ := strings.Cut(p.read("README.md"), "$ sudo kbench ")
	transcript, _, _ := strings.Cut(rest, "```")
	command, want, _ := strings.Cut(transcript, "\n")
	demo := newProject(t, nil)
	demo.run(0, "init")
	for _, runtime := range harness.Runtimes {
		got := demo.run(0, append(strings.Fields(command), "--runtime", runtime)...).Stdout
		if figures.ReplaceAllString(got, "#") != figures.ReplaceAllString(want, "#") {
			t.Errorf("under %s:\n%s\nthe README has:\n%s", runtime, got, want)
		}
	}
}

func TestOtherExamples(t *testing.T) {
	at(t, "../../examples/matmul").expectAll([]outcome{
		{"candidates/tiled.cpp", "", report.Faster, nil}, {"candidates/reordered.cpp", "", report.Faster, nil},
		{"candidates/accumulates.cpp", "", report.WrongOutput, nil},
	})
	at(t, "../../examples/reduction").expectAll([]outcome{
		{"candidates/vectorised.c", "", report.Faster, nil}, {"candidates/kahan.c", "", report.NotFaster, nil},
		{"candidates/drops_tail.c", "", report.WrongOutput, nil},
	})
}

func TestRecordsAndRunFile(t *testing.T) {
	p := chainProject(t, "", files{"c/a.c": fast(""), "c/b.c": fast("*y = 7; return"), "c/c.c": "int broken("})
	result := p.run(0, "run", "kbench.yaml", "c", "--out", "out", "--format", "json")
	var raw []map[string]any
	must(t, json.Unmarshal([]byte(result.Stdout), &raw))
	for _, field := range strings.Fields(`schema spec candidate source_sha256 seed verdict reason message compiled correct
		speedup speedup_low speedup_high timing runtime gpu warnings failure cases stage_ns peak_memory_bytes`) {
		for _, r := range raw {
			if _, ok := r[field]; !ok {
				t.Errorf("%v lacks %s", r["candidate"], field)
			}
		}
	}
	records := parse(t, p.read("out/results.jsonl"))
	kept, wrong, broken := records[0], records[1], records[2]
	if !*kept.Correct || kept.Failure != nil || len(kept.Cases[0].Samples) != 15 || *kept.Low > *kept.Speedup || *kept.Speedup > *kept.High ||
		math.Abs(kept.Cases[0].ReferenceNs/kept.Cases[0].CandidateNs / *kept.Speedup - 1) > 0.5 || *kept.PeakMemoryBytes <= 0 {
		t.Errorf("%v", raw[0])
	}
	if f := wrong.Failure; *wrong.Correct || wrong.Speedup != nil || *f.Arg != "y" || *f.Index != 0 || *f.Got != "7" || *f.Case != "default" {
		t.Errorf("%v", raw[1])
	}
	if *broken.Compiled || broken.Seed != nil || !strings.Contains(logOf(broken), "c/c.c:1:") || *kept.Seed == *wrong.Seed {
		t.Errorf("%v", raw[2])
	}
	contains(t, "run.json", p.read("out/run.json"), `"verifier": "sha256:`, `"runc"`, `"containerd"`, `"memory"`, `"cpu"`)

	replayed := p.judge([]string{"c/b.c"}, "--seed", *wrong.Seed)[0]
	if fresh := p.judge([]string{"c/b.c"})[0]; !reflect.DeepEqual(replayed.Failure, wrong.Failure) || *fresh.Failure.Want == *wrong.Failure.Want {
		t.Errorf("first %s\nreplayed %s\nfresh %s", wrong.Message, replayed.Message, fresh.Message)
	}
	p.run(1, "run", ".", "c", "--require", "all")
	p.run(1, "run", ".", "c/c.c")
	p.run(0, "run", ".", "c/c.c", "--require", "nothing")
}

func TestInputAsItArrives(t *testing.T) {
	clean := fast("")
	p := chainProject(t, "", files{
		"c/bom.c":            "\uFEFF" + clean,
		"c/crlf.c":           strings.ReplaceAll(clean, "\n", "\r\n"),
		"c/latin1.c":         "/* caf\xe9 */\n" + clean,
		"c/-o 'a b' $(x).c":  clean,
		"c/核\xff.c":          clean,
		"c/main.c":           clean + `int main(void) { puts("testing"); return 1; }`,
		"c/reply.c":          "Here's my kernel:\n\n```c\n" + clean + "```\nBuild it with:\n```sh\ngcc x.c\n```\n",
		"c/split/kernel.c":   "#include \"inc/part.h\"\nvoid chain(const void *x, void *y) { part(x, y); }",
		"c/split/inc/part.h": "void part(const void *, void *);",
		"c/split/part.c":     "#define chain part\n" + clean,
		"c/tested/kernel.c":  clean,
		"c/tested/test.c":    "#include \"kernel.c\"\nint main(void) {}",
		"c/README.md":        "x", "c/README.c": "x", "c/.hidden.c": "x", "c/.git/kernel.c": "x",
	})
	records := parse(t, p.run(0, "run", ".", "c", "--format", "jsonl", "--require", "all").Stdout)
	if len(records) != 9 {
		t.Errorf("%d records", len(records))
	}
	for _, r := range records {
		if strings.Contains(fmt.Sprint(r.Warnings), "Markdown") != (r.Candidate == "c/reply.c") {
			t.Errorf("%s has the warnings %v", r.Candidate, r.Warnings)
		}
	}
}

func TestEveryTypeAndKind(t *testing.T) {
	cTypes := map[tensor.Type]string{"float64": "double", "float32": "float", "float16": "_Float16", "bfloat16": "uint16_t", "bool": "_Bool"}
	spec := "version: 1\nlanguage: c\nreference: reference.c\nentry: k\nmin_speedup: 0\nrounds: 5\ncases: [{n: 300}]\nedge_cases: [{n: 0}]\nargs:\n"
	var parameters, body string
	for _, typ := range tensor.Types {
		c, fill, value, expected := cTypes[typ], "{uniform: [1, 2]}", "1.5", "1.5"
		switch lo, hi := typ.Range(); {
		case typ == tensor.BFloat16:
			expected = "0x3fc0"
		case !typ.IsFloat() && lo < 0:
			fill, value, expected = fmt.Sprintf("{integers: [%d, %d]}", lo, hi), fmt.Sprint(lo+1), fmt.Sprint(lo+1)
		case !typ.IsFloat():
			fill, value, expected = fmt.Sprintf("{integers: [0, %d]}", hi), fmt.Sprint(hi), fmt.Sprint(hi, "u")
		}
		if c == "" {
			c = string(typ) + "_t"
		}
		spec += strings.ReplaceAll("- {name: x_T, in: T, shape: [n], fill: "+fill+"}\n- {name: y_T, out: T, shape: [n]}\n- {name: s_T, scalar: T, value: "+value+"}\n", "T", string(typ))
		parameters += strings.NewReplacer("T", string(typ), "C", c).Replace("const C *x_T, C *y_T, C s_T, ")
		body += strings.ReplaceAll("if (s_T != "+expected+" || (uintptr_t)x_T % 256) __builtin_trap(); for (int i = 0; i < n; i++) y_T[i] = x_T[n - 1 - i];\n", "T", string(typ))
	}
	spec += "- {name: total, inout: float64, shape: []}\n- {name: work, scratch: int32, shape: [2 * n + 1]}\n- {name: n, scalar: int32}\n"
	kernel := func(last string) string {
		return "#include <stdint.h>\nvoid k(" + parameters + "double *total, int32_t *work, int32_t n) {\n" + body + "*total += n;" + last + ";}"
	}
	p := newProject(t, files{"kbench.yaml": spec, "reference.c": kernel("")})
	p.expectAll([]outcome{
		{"half.c", kernel("if (n) y_float16[5] *= 1.125"), report.WrongOutput, saying("y_float16[5]", "would have passed")},
		{"bf16.c", kernel("if (n) y_bfloat16[6] += 30"), report.WrongOutput, saying("y_bfloat16[6]")},
		{"integer.c", kernel("if (n) y_uint64[7] ^= 1"), report.WrongOutput, saying("y_uint64[7]", "1 of 300")},
		{"double.c", kernel("if (n) y_float64[8] *= 1 + 1e-7"), report.WrongOutput, saying("y_float64[8]")},
		{"inout.c", kernel("*total = n"), report.WrongOutput, saying("total is")},
	})
	records := p.judge([]string{"reference.c", p.file("close.c", kernel("work[2 * n] = 1; if (n) y_float32[0] *= 1.00001f, y_bfloat16[0]++"))})
	for _, r := range records {
		if r.Verdict != report.Keep {
			t.Errorf("%s: %s", r.Candidate, r.Message)
		}
	}
}

func (p project) file(name, text string) string {
	p.write(files{name: text})
	return name
}

const vectorSpec = `version: 1
language: cpp
reference: reference.cpp
entry: k
min_speedup: 0
rounds: 5
args:
  - {name: x, in: float32, shape: [n]}
  - {name: y, out: float32, shape: [n]}
  - {name: n, scalar: int64}
`

func vector(name, body string) string {
	return "#include <stdint.h>\n#include <stdlib.h>\nextern \"C\" void " + name + "(float *x, float *y, int64_t n) { for (int64_t i = 0; i < n; i++) " + body + "; }\n"
}

func TestPrepareToleranceAndBuildKeys(t *testing.T) {
	p := newProject(t, files{
		"kbench.yaml": vectorSpec + `cases: [{n: 100}]
prepare: ascending
tolerance: {rtol: 0.01, atol: 0}
build: {flags: [-DGAIN=2], include: [headers]}
toolchains: [tools]
env: {OFFSET: 3}
`,
		"headers/shared/gain.h": "#define SHARED 1\n", "private.h": "#define PRIVATE 1\n",
		"tools/bin/c++": "#!/bin/sh\nexec /usr/bin/g++ -DFROM_TOOLCHAIN=1 \"$@\"\n",
		"reference.cpp": "#include \"private.h\"\n" + vector("ascending", "x[i] = i ? x[i - 1] + __builtin_fabsf(x[i]) : 1") + vector("k", "y[i] = 2 * x[i] + 3"),
	})
	must(t, os.Chmod(p.path("tools/bin/c++"), 0o755))
	records := p.judge([]string{
		p.file("uses_all.cpp", "#include <shared/gain.h>\n"+vector("k", `y[i] = i && x[i] < x[i - 1] ? 0 : 1.005f * SHARED * FROM_TOOLCHAIN * (GAIN * x[i] + atoi(getenv("OFFSET")))`)),
		p.file("too_far.cpp", vector("k", "y[i] = 1.02f * (2 * x[i] + 3)")),
		p.file("private.cpp", "#include \"private.h\"\n"),
		p.file("mangled.cpp", "void k(float *, float *, long) {}"),
		p.file("clobbers.cpp", vector("k", "y[i] = x[i] = 2 * x[i] + 3")),
	})
	if records[0].Verdict != report.Keep || records[4].Verdict != report.Keep || !strings.Contains(fmt.Sprint(records[4].Warnings), "overwrites its input x") {
		t.Errorf("%+v\n%+v", records[0], records[4])
	}
	expect(t, records[1], report.WrongOutput, "100 of 100")
	expect(t, records[2], report.BuildFailed, "private.h")
	expect(t, records[3], report.BuildFailed, `extern "C" void k(const float *x, float *y, int64_t n)`)
}

func TestThreadsAndProcessesAreHonest(t *testing.T) {
	eachRuntime(t, func(t *testing.T, runtime string) {
		p := newProject(t, files{"kbench.yaml": vectorSpec + "cases: [{n: 1000}]\n", "reference.cpp": vector("k", "y[i] = 2 * x[i]")})
		p.write(files{"k.cpp": "#include <thread>\n" + vector("part", "y[i] = 2 * x[i]") + `extern "C" void k(float *x, float *y, int64_t n) {
			static int status = system("exit 3");
			std::thread helper(part, x, y, status == 3 << 8 ? n : 0);
			helper.join();
		}`})
		p.expectAll([]outcome{{"k.cpp", "", report.Correct, nil}}, "--runtime", runtime)
	})
}

func TestGateAndWeights(t *testing.T) {
	spec := strings.Replace(harness.ChainSpec, "cases: [{}]", "  - {name: n, scalar: int32}\ncases: [{n: 0, weight: 9}, {n: 1}]\nmin_speedup: 2", 1)
	kernel := func(first, second int) string {
		return fmt.Sprintf("#define chain step\n%s#undef chain\nvoid chain(const uint64_t *x, uint64_t *y, int n) { for (int i = 0; i < (n ? %d : %d); i++) { step(x, y); __asm__ volatile(\"\" ::: \"memory\"); } }",
			fast(""), second, first)
	}
	p := newProject(t, files{"kbench.yaml": spec, "reference.c": kernel(8, 8), "k.c": kernel(1, 16)})
	if r := p.judge([]string{"k.c"})[0]; r.Reason != report.Faster || *r.Speedup < 4 { // 6.1 with the weights, 2 without
		t.Errorf("%s", r.Message)
	}
	p.write(files{"kbench.yaml": spec + "gate: each\n"})
	p.expectAll([]outcome{{"k.c", "", report.NotFaster, saying("in case n=1")}})
}

func TestSpecsThatProveNothingAreRefused(t *testing.T) {
	for body, phrases := range map[string][]string{
		"y[i] = 0 * x[i]":                      {"zeros", "allow_trivial"},
		"y[i] = x[i]":                          {"a copy of x"},
		"y[i] = 5 + 1e-6f * x[i]":              {"previous call's answer"},
		"y[i] = x[i] + rand() % 100":           {"disagrees with itself"},
		"if (i != 9) y[i] = 2 * x[i]":          {"does not set y[9]"},
		"y[i + 1] = y[i] = 2 * x[i]":           {"outside its arrays", "shapes"},
		"y[i] = 1e-20f * __builtin_sinf(x[i])": nil, // tiny, but sound
	} {
		p := newProject(t, files{"kbench.yaml": vectorSpec + "cases: [{n: 100}]\n", "reference.cpp": vector("k", body), "zeros.cpp": vector("k", "y[i] = 0")})
		if phrases == nil {
			p.expectAll([]outcome{{"zeros.cpp", "", report.WrongOutput, nil}})
			continue
		}
		result := p.run(2, "run", ".", "zeros.cpp", "--out", "out")
		contains(t, body, result.Stderr, append(phrases, "kbench.yaml:11:", "fix:")...)
		if _, err := os.Stat(p.path("out/results.jsonl")); result.Stdout != "" || err == nil {
			t.Errorf("a refused spec gave results: %s", result)
		}
	}
	p := newProject(t, files{"kbench.yaml": vectorSpec + "cases: [{n: 100}]\nallow_trivial: true\n", "reference.cpp": vector("k", "y[i] = x[i]")})
	contains(t, "check", p.run(0, "check", ".").Stdout, "n=100", "is valid")
}

func TestReferenceFailuresAreErrors(t *testing.T) {
	for _, reference := range []string{"int broken(", fast("abort()"), fast("static int calls; if (++calls > 30) abort()")} {
		p := chainProject(t, "", files{"reference.c": reference, "other.c": fast("")})
		records := parse(t, p.run(3, "run", ".", "fast.c", "other.c", "--format", "jsonl").Stdout)
		for _, r := range records {
			if expect(t, r, report.ReferenceFailed); r.Correct != nil || len(records) != 2 {
				t.Errorf("%+v", r)
			}
		}
		contains(t, "check", p.run(2, "check", ".").Stderr, "reference")
	}
}

func TestAFaultOfTheToolchainIsNoReject(t *testing.T) {
	p := chainProject(t, "build: {flags: [-lmissing]}\n", nil)
	r := parse(t, p.run(3, "run", ".", "fast.c", "--format", "jsonl").Stdout)[0]
	if expect(t, r, report.ReferenceFailed, "-lmissing"); r.Correct != nil {
		t.Errorf("%+v", r)
	}
}

func TestWindowDataBoundsTheCalls(t *testing.T) {
	p := newProject(t, files{"kbench.yaml": harness.StreamSpec + "rounds: 5\nwindow_data: 1MiB\n", "reference.c": harness.Stream})
	// Each call has two arrays of 64 KiB, and their padding.
	if c := p.judge([]string{p.file("same.c", harness.Stream)})[0].Cases[0]; c.CandidateCalls != 7 {
		t.Errorf("%d calls in a window", c.CandidateCalls)
	}
	p.write(files{"kbench.yaml": harness.StreamSpec + "window_data: 17GiB\n"})
	contains(t, "stderr", p.run(2, "check", ".").Stderr, "window_data", "16GiB")
}

func TestMuchFasterCandidatesAreSampled(t *testing.T) {
	p := chainProject(t, "", files{"reference.c": harness.Chain(1000, "")})
	records := p.expectAll([]outcome{
		{"fast.c", "", report.Faster, nil},
		{"skips_a_tenth.c", fast("static unsigned calls; if (++calls % 10 == 0 && calls > 2000) return"), report.WrongOutput, nil},
	})
	if c := records[0].Cases[0]; c.CandidateCalls < 20*c.ReferenceCalls || c.CheckedCalls < 100 || c.CheckedCalls >= 15*c.CandidateCalls {
		t.Errorf("%+v", c)
	}
}

func TestADisturbedWarmUpFavoursNeitherSide(t *testing.T) {
	stalling := func(calls int) string {
		return "#include <unistd.h>\n" + strings.Replace(harness.Stream, "{\n", fmt.Sprintf("{ static int calls; if (calls++ < %d) usleep(60000);\n", calls), 1)
	}
	// The reference's first 20 calls are the spec's test.
	p := newProject(t, files{"kbench.yaml": harness.StreamSpec, "reference.c": stalling(23), "same.c": harness.Stream, "stalls.c": stalling(3)})
	for _, r := range p.judge([]string{"same.c", "stalls.c"}) {
		if c := r.Cases[0]; *r.Speedup > 2 || *r.Speedup < 0.5 || c.ReferenceCalls != c.CandidateCalls {
			t.Errorf("%s measures %.2f, with %d calls against %d", r.Candidate, *r.Speedup, c.CandidateCalls, c.ReferenceCalls)
		}
	}
}

func TestBuildCache(t *testing.T) {
	p := chainProject(t, "toolchains: [tools]\n", files{"bad.c": "int broken(", "renamed.c": fast(""), "tools/include/a.h": "1"})
	build := func(status int, want string, args ...string) {
		t.Helper()
		if got := p.run(status, append([]string{"build", ".", "--cache", "cache"}, args...)...).Stdout; !strings.HasPrefix(got, want) {
			t.Errorf("want %q, got %q", want, got)
		}
	}
	build(0, "built ", "fast.c")
	build(0, "cached ", "renamed.c")
	build(1, "failed  bad.c: build_failed", "bad.c")
	if r := p.judge([]string{"fast.c"}, "--cache", "cache")[0]; !r.Cached || r.Verdict != report.Keep {
		t.Errorf("%+v", r)
	}
	for _, change := range []files{{"fast.c": fast("(void)0")}, {"kbench.yaml": p.read("kbench.yaml") + "build: {flags: [-O2]}"}, {"tools/include/a.h": "22"}} {
		p.write(change)
		build(0, "built ", "fast.c")
	}
	entries, _ := os.ReadDir(p.path("cache"))
	for _, entry := range entries {
		must(t, os.Truncate(p.path("cache/"+entry.Name()), 100))
	}
	build(0, "built ", "fast.c")
}

func TestExec(t *testing.T) {
	eachRuntime(t, func(t *testing.T, runtime string) {
		p := newProject(t, files{"policy.yaml": "runtime: " + runtime + "\nlimits: {run: {timeout: 2s}}"})
		cmd := p.command("exec", "-q", "--policy", "policy.yaml", "--", "sh", "-c", "id -u; tr a-z A-Z; uname -r; echo oops >&2; exit 7")
		cmd.Stdin = strings.NewReader(strings.Repeat("quiet\n", 50000))
		result := p.finish(7, cmd)
		kernel, whole := strings.CutPrefix(result.Stdout, "60802\n"+strings.Repeat("QUIET\n", 50000))
		if ours, _ := os.ReadFile("/proc/sys/kernel/osrelease"); !whole || result.Stderr != "oops\n" || (kernel == string(ours)) != (runtime == "runc") {
			t.Errorf("%d bytes, ending in %.50q; stderr %q", len(result.Stdout), kernel, result.Stderr)
		}
		p.run(127, "exec", "--runtime", runtime, "no-such-program")
		contains(t, "stderr", p.run(124, "exec", "--policy", "policy.yaml", "sleep", "60").Stderr, "limits.run.timeout")
	})
}

func TestDoctor(t *testing.T) {
	out := newProject(t, nil).run(0, "doctor").Stdout
	lacks(t, "the report", out, "FAIL", "warn ")
	contains(t, "the report", out, "runc: memory limit", "runsc: process limit", "runsc: sealed timing")
}

func TestWhatTheHostLacksIsExplained(t *testing.T) {
	p := chainProject(t, "", nil)
	cmd := exec.Command("taskset", "-c", "0", host.Binary, "run", ".", "fast.c")
	cmd.Dir, cmd.Env = p.dir, host.Env()
	contains(t, "stderr", p.finish(3, cmd).Stderr, "one CPU", "fix:")

	cmd = p.command("doctor")
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	contains(t, "doctor", p.finish(3, cmd).Stdout, "FAIL", "fix: run it again with sudo")

	contains(t, "stderr", p.run(3, "exec", "--address", p.path("none.sock"), "true").Stderr, "does not answer")

	// In a mount namespace of its own, runsc can be made to disappear.
	cmd = exec.Command("unshare", "-m", "sh", "-c", `while runsc=$(command -v runsc); do mount --bind /dev/null "$runsc"; hash -r; done; exec "$@"`,
		"sh", host.Binary, "run", ".", "fast.c", "--policy", "strict")
	cmd.Dir, cmd.Env = p.dir, host.Env()
	contains(t, "stderr", p.finish(3, cmd).Stderr, "runsc is not installed", "never substitutes")
}

func TestSystemDaemon(t *testing.T) {
	p := chainProject(t, "", files{"hangs.c": fast(hang)})
	socket, stop, err := host.StartContainerd()
	must(t, err)
	defer stop()

	for _, runtime := range harness.Runtimes {
		cmd := p.command("run", ".", "fast.c", "--runtime", runtime, "--out", runtime)
		cmd.Env = append(cmd.Env, "KBENCH_ADDRESS=", "CONTAINERD_ADDRESS="+socket)
		p.finish(0, cmd)
		lacks(t, "run.json", p.read(runtime+"/run.json"), `"containerd": "2.4`)
	}
	run := p.start("run", ".", "hangs.c", "--address", socket)
	run.awaitHang()
	run.signal(syscall.SIGKILL)
	run.wait()
	must(t, harness.Await(5*time.Second, host.Residue))
	if out, err := exec.Command("ctr", "-a", socket, "-n", "kbench", "containers", "list", "-q").CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("containers left: %s %v", out, err)
	}
}

func TestProgressOnATerminal(t *testing.T) {
	p := chainProject(t, "", nil)
	onTerminal := func(env ...string) string {
		cmd := exec.Command("script", "-qec", host.Binary+" run . fast.c", "/dev/null")
		cmd.Dir, cmd.Env = p.dir, append(host.Env(), append(env, "TERM=xterm")...)
		return p.finish(0, cmd).Stdout
	}
	contains(t, "the terminal", onTerminal(), "\r\x1b[K[1/1] timing fast.c", "\x1b[32mkeep")
	lacks(t, "the terminal with NO_COLOR", onTerminal("NO_COLOR=1"), "\x1b[32m")
	piped := p.run(0, "run", ".", "fast.c")
	lacks(t, "piped output", piped.Stdout+piped.Stderr, "\x1b", "\r")
	contains(t, "piped progress", piped.Stderr, "[1/1] timing fast.c\n")
}
