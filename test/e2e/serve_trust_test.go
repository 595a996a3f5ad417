package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// sendAs waits for a job that u sends with curl, so that no check of kbench's own client comes between.
func (p project) sendAs(u user, s served, r api.Request) (job api.Job) {
	p.t.Helper()
	body, err := json.Marshal(r)
	must(p.t, err)
	cmd := exec.Command("curl", "-sS", "--unix-socket", strings.TrimPrefix(s.address, "unix:"), "-X", "PUT",
		"-H", "Content-Type: application/json", "--data-binary", "@-", "http://localhost/v1/jobs/"+rand.Text()+"?wait=300")
	cmd.Stdin = bytes.NewReader(body)
	must(p.t, json.Unmarshal([]byte(p.finish(0, p.as(u, cmd)).Stdout), &job))
	return job
}

// requestWith is a request that is only checked, whose spec has had some text replaced, or added if old is "".
func (p project) requestWith(old, replacement string) api.Request {
	r, text := checkOnly(p.request(fast(""))), p.read("kbench.yaml")+replacement
	if old != "" {
		text = strings.Replace(p.read("kbench.yaml"), old, replacement, 1)
	}
	r.Files["kbench.yaml"] = api.File{Data: []byte(text)}
	return r
}

func expectRefusedJob(t *testing.T, job api.Job, phrases ...string) {
	t.Helper()
	if job.State != api.Failed || job.Error.Cause != api.ByRequest {
		t.Fatalf("want a refusal with %q, got %s %+v %+v", phrases, job.State, job.Error, job.Record)
	}
	contains(t, "the refusal", job.Error.Message, phrases...)
	lacks(t, "the refusal", job.Error.Message+job.Error.Hint, host.StateDir())
}

func tasksStarted(p project, role policy.Role) int {
	return len(slices.DeleteFunc(p.events("out", "task_start"), func(e event) bool { return e["role"] != string(role) }))
}

// sentSpecs lists the specs that servers have on disk.
func sentSpecs() (paths []string) {
	_ = filepath.WalkDir(filepath.Join(host.StateDir(), "data", "scratch"), func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Base(path) == "kbench.yaml" {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func TestAServerGivesNoMoreThanItsOwnerOffers(t *testing.T) {
	p := quickProject(t, "", nil)
	private := t.TempDir()
	must(t, harness.WriteFiles(private, files{"secret.c": fast(""), "policy.yaml": "version: 1"}))
	must(t, os.Chmod(private, 0o700))
	s := p.serve("--out", "out")

	for _, c := range []struct{ old, replacement, phrase string }{
		{"reference.c", private + "/secret.c", "leads outside the files"},
		{"", "build: {include: [" + strings.Repeat("../", 20) + private + "]}", "leads outside the files"},
		{"", "toolchains: [" + private + "]", "does not offer the toolchain"},
		{"", "image: " + private + "/image.tar", "does not offer the image"},
		{"", "policy: " + private + "/policy.yaml", "does not offer the policy"},
		{"", "setup: id", "runs no caller's setup"},
		{"", "limits: {run: {timeout: 1h}}", "limits.run.timeout is 1h0m0s, and the server allows 20s"},
	} {
		expectRefusedJob(t, p.sendAs(member, s, p.requestWith(c.old, c.replacement)), "kbench.yaml", c.phrase)
	}
	escaping := p.requestWith("", "")
	escaping.Files[strings.Repeat("../", 20)+private[1:]+"/planted"] = api.File{}
	expectRefusedJob(t, p.sendAs(member, s, escaping), "is absolute, or has a part")
	if entries, _ := os.ReadDir(private); len(entries) != 2 || len(p.events("out", "task_start")) > 0 {
		t.Errorf("the refused requests left %v, and started %v", entries, p.events("out", "task_start"))
	}

	// Nothing is timed for a build, so the one task of the verifier's user is the one that reads the prototypes.
	mistyped := p.requestWith("in: uint64, shape: [1], fill: {integers: [1, 2**62]}", "in: float64, shape: [1]")
	mistyped.Mode = api.Build
	expectRefusedJob(t, p.sendAs(member, s, mistyped), "kbench.yaml:7: argument 1", "takes `const uint64_t *x`")
	if n := tasksStarted(p, policy.Verifier); n != 1 {
		t.Errorf("%d tasks read the prototypes", n)
	}
}

func TestAServersCallersShareNothing(t *testing.T) {
	p := quickProject(t, "", nil)
	s := p.serve("--out", "out")
	own := p.requestWith("", "")
	own.Files["private-notes"] = api.File{}
	own.Candidate.Source.Data = fmt.Appendf(own.Candidate.Source.Data, "// %s\n", rand.Text()) // so no other test has built it
	for i, c := range []struct {
		caller user
		cached bool
		tests  int
	}{{member, false, 1}, {member, true, 1}, {otherMember, false, 2}} {
		job := p.sendAs(c.caller, s, own)
		expectJob(t, job, report.Correct)
		// Each test of the spec has two tasks of the verifier's user, as another reads the prototypes.
		if tests := tasksStarted(p, policy.Verifier) / 2; job.Record.Cached != c.cached || tests != c.tests {
			t.Errorf("job %d: cached is %t, after %d tests of the spec", i, job.Record.Cached, tests)
		}
	}

	look := fmt.Sprintf(`"echo user $(id -u); ls %s; find /tmp /var /run /kbench -name 'private-*' -o -name reference.c -o -name kernel.c -o -type s; exit 1"`, host.StateDir())
	job := p.sendAs(otherMember, s, p.requestWith("reference.c", "{path: reference.c, build: {command: "+look+"}}"))
	expectJob(t, job, report.ReferenceFailed)
	contains(t, "what a reference's build sees", logOf(*job.Record), fmt.Sprint("user ", policy.Build.UID()), "No such file", "/tmp/workspace/kernel.c")
	lacks(t, "what a reference's build sees", logOf(*job.Record), "private-notes", "/reference.c", "serve.sock")

	// A verifier's command lives on the timed CPUs for as long as its problem is loaded.
	job = p.sendAs(member, s, p.requestWith("", `verifier: {command: [sh, -c, "[ $(ls /proc | grep -c '^[0-9]') -gt 5 ] || `+
		`(while :; do :; done >/dev/null 2>&1 &); cmp -s $0/want/y $0/got/y && c=true; echo \"{\\\"correct\\\": ${c:-false}}\""]}`))
	expectJob(t, job, report.Correct)
	checker := host.Tasks(string(policy.Checker))
	before := cpuTimes(t, checker)
	time.Sleep(200 * time.Millisecond)
	if after := cpuTimes(t, checker); len(checker) < 2 || !slices.Equal(before, after) {
		t.Errorf("the CPU times of what a verifier's command left went from %v to %v", before, after)
	}
}

// cpuTimes returns each process's time in user mode, in ticks.
func cpuTimes(t *testing.T, pids []int) (times []string) {
	for _, pid := range pids {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		must(t, err)
		times = append(times, strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))[11])
	}
	return times
}

func TestAServerKeepsLittleAndLeavesNothing(t *testing.T) {
	p := quickProject(t, "", nil)
	s := p.serve("--max-problems", "1")
	for i := range 3 {
		r := p.requestWith("", fmt.Sprint("# problem ", i))
		r.Mode = api.Build
		if job := p.sendAs(member, s, r); job.State != api.Done {
			t.Fatalf("%+v", job.Error)
		}
	}
	specsAre := func(want int) {
		t.Helper()
		must(t, harness.Await(time.Minute*slowness, func() error {
			if specs := sentSpecs(); len(specs) != want {
				return fmt.Errorf("want %d specs on disk, got %v", want, specs)
			}
			return nil
		}))
	}
	specsAre(1)
	s.Stop(syscall.SIGKILL)

	s = p.serveAt(s.address, "--max-lease", "1s")
	specsAre(0)
	endless := p.requestWith("", "")
	endless.Files["reference.c"] = api.File{Data: []byte(fast("pause()"))}
	expectRefusedJob(t, p.sendAs(member, s, endless), "the test of the spec had the timed hardware for 1s")
	s.Stop(syscall.SIGTERM)
	specsAre(0)
}
