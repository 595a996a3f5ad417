package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/report"
)

func TestResultsWithoutFingerprintsResume(t *testing.T) {
	p := newProject(t, nil)
	must(t, os.CopyFS(p.dir, os.DirFS(shipped(t, "testdata/resume-v1"))))
	old := p.read("out/results.jsonl")
	contains(t, "the report", p.run(0, "report", "out").Stdout, "1 kept, 2 rejected")

	p.write(files{"candidates/second.c": p.read("reference.c")})
	result := p.run(0, "run", ".", "--out", "out", "--resume", "--format", "jsonl")
	contains(t, "stderr", result.Stderr, "3 stored verdicts on twice have no fingerprint", "timing candidates/second.c")
	lacks(t, "stderr", result.Stderr, "right.c", "wrong.c", "broken.c")
	if added, intact := strings.CutPrefix(p.read("out/results.jsonl"), old); !intact || parse(t, added)[0].Fingerprint == "" {
		t.Errorf("the results are now:\n%s", p.read("out/results.jsonl"))
	}
	contains(t, "the report", p.run(0, "report", "out").Stdout, "2 kept, 2 rejected")
}

func TestResumeSeesAMendedVerifierAndAnotherToolchain(t *testing.T) {
	p := quickProject(t, "verifier: {command: [sh, verify.sh]}\nallow_trivial: true\n", files{
		"verify.sh": `echo '{"correct": true}'`, "wrong.c": fast("*y = 7; return"),
	})
	resume := func(status int, args ...string) report.Record {
		return parse(t, p.run(status, append([]string{"run", "--out", "out", "--resume", "--format", "jsonl"}, args...)...).Stdout)[0]
	}
	kept := resume(0, ".", "wrong.c")
	must(t, os.CopyFS(p.path("before"), os.DirFS(p.path("out"))))
	if again := resume(0, p.path("kbench.yaml"), p.path("wrong.c")); again.Batch != kept.Batch {
		t.Error("another way to write the paths had the candidate judged again")
	}

	p.write(files{"verify.sh": `cmp -s $1/want/y $1/got/y && echo '{"correct": true}' || echo '{"correct": false}'`})
	rejected := resume(1, ".", "wrong.c")
	expect(t, rejected, report.WrongOutput)
	contains(t, "the refusal", p.run(2, "report", "before", "out").Stderr, "two versions of the spec")

	tools := t.TempDir()
	must(t, os.Mkdir(tools+"/bin", 0o755))
	if resume(1, ".", "wrong.c", "--toolchain", tools).Batch == rejected.Batch {
		t.Error("a verdict was reused for another toolchain")
	}
	contains(t, "the report", p.run(0, "report", "out").Stdout, "0 kept, 1 rejected")
	contains(t, "the history", p.run(0, "report", "out/superseded.jsonl").Stdout, "1 kept, 1 rejected")
}
