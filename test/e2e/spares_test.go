package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// marksItsTasks is the start of a reference. In each task that loads it, it looks for another problem's marks, and leaves its own.
const marksItsTasks = `import os, sys
marks = [folder + "/mark-" + name for folder in ("/tmp", "/dev/shm") for name in "ab"]
assert not any(os.path.exists(mark) for mark in marks if mark[-1] != NAME) and getattr(sys, "marked", NAME) == NAME
sys.marked = NAME
for mark in marks:
    if mark[-1] == NAME:
        open(mark, "w").close()
if os.path.isdir("/tmp/output/shared"):  # its build can change what its own workers get, and no others
    open("/tmp/output/shared/from-" + NAME, "w").close()
else:
    assert [name for name in os.listdir("/kbench") if name.startswith("from-")] == ["from-" + NAME]
`

// awaitSpares waits until there are so many tasks of each role, all frozen.
func awaitSpares(t *testing.T, counts map[string]int) {
	t.Helper()
	must(t, harness.Await(5*time.Minute, func() error {
		for role, want := range counts {
			if all := host.Tasks(role); len(all) != want || slices.ContainsFunc(all, func(pid int) bool { return !frozen(pid) }) {
				return fmt.Errorf("want %d frozen %s tasks, and there are %v", want, role, all)
			}
		}
		return nil
	}))
}

func TestSparesServeAnyProblemOnceAndGoWithTheServer(t *testing.T) {
	p := squaresProject(t, nil)
	s := p.serve("--out", "out", "--cache", p.path("cache"))
	awaitSpares(t, map[string]int{"reference": 1, "candidate": 3})
	waiting := map[any]bool{}
	for _, e := range p.events("out", "task_start") {
		waiting[e["task"]] = true
	}

	judge := func(id, problem, source string) report.Record {
		p.write(files{"reference.py": strings.ReplaceAll(marksItsTasks, "NAME", "'"+problem+"'") + harness.Squares})
		sent := time.Now()
		job := s.job("PUT /v1/jobs/"+id+"?wait=300", checkOnly(p.request(source, "kbench.yaml", "reference.py")))
		if job.Record == nil {
			t.Fatalf("%+v", job.Error)
		}
		stages := job.Record.Stages
		if sum := time.Duration(*stages.Build + *stages.Start + *stages.Wait + *stages.Evaluate); sum > time.Since(sent) {
			t.Errorf("the stages take %s of %s", sum, time.Since(sent))
		}
		return *job.Record
	}
	drawn := map[string]bool{}
	for i := range 2 {
		r := judge(fmt.Sprint("tattler", i), "a", tattler)
		expect(t, r, report.Crashed, "found [False, False, False]")
		_, numbers, _ := strings.Cut(r.Message, "drew ")
		drawn[strings.Fields(numbers)[3]] = true
	}
	expect(t, judge("honest", "b", "ModelNew = Model"), report.Correct)

	log := p.log("out")
	used := map[string]int{}
	for _, role := range []string{"build", "candidate"} {
		for _, task := range log.Tasks(role) {
			if waiting[task.Event["task"]] {
				used[role]++
			}
		}
	}
	// Beside the runner's build, there is the first reference's.
	if len(drawn) != 2 || used["candidate"] != 3 || used["build"] < 2 {
		t.Errorf("drew %v, and of the tasks that had been started before the first job, these have ended: %v", drawn, used)
	}

	must(t, harness.Await(time.Minute, func() error {
		if len(host.Tasks("candidate")) == 0 {
			return errors.New("no spare has been replaced")
		}
		return nil
	}))
	s.Stop(syscall.SIGKILL)
	must(t, harness.Await(time.Minute, host.Residue))
}
