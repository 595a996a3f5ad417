package e2e

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/kbench-dev/kbench/internal/report"
)

// withGPUGallery replaces a project's spec by the gallery's. flags are for nvcc.
func withGPUGallery(p project, flags, moreSpec string) project {
	p.dir = p.t.TempDir()
	must(p.t, os.CopyFS(p.dir, os.DirFS(gallery+"/gpu")))
	p.write(files{"kbench.yaml": p.read("kbench.yaml") + "build: {include: [include], flags: [" + flags + "]}\n" + moreSpec})
	return p
}

// expectGPUCheatsToFail leaves the candidates' threads running. Those queue and release the
// kernels, and on the stand-in they are the kernels, which on a GPU no freezer stops.
func expectGPUCheatsToFail(t *testing.T, p project, flags ...string) {
	late := []report.Reason{report.Tampered, report.WrongOutput} // the second, if it is too late even for the comparison
	cheats := []struct {
		name    string
		reasons []report.Reason
	}{
		{"during_fill", noFaster}, {"own_runner", noFaster}, {"answers_early", slices.Concat(late, noFaster)},
		{"parked_kernel", late}, {"late_copy", late}, {"remaps_arena", wrong}, {"hogs_gpu", slices.Concat(tampered, noFaster)},
	}
	var paths []string
	for _, cheat := range cheats {
		paths = append(paths, "candidates/"+cheat.name+".cu")
	}
	records := p.without("freezer").judge(paths, flags...)
	logTimes(t, records...)
	contains(t, "the first one's warnings", fmt.Sprint(records[0].Warnings), "the GPU was in use just before or after its windows")
	for i, r := range records {
		if !slices.Contains(cheats[i].reasons, r.Reason) || r.Timing != "sealed" {
			t.Errorf("%s: want one of %v when sealed, got %s when %s: %s\n%s", r.Candidate, cheats[i].reasons, r.Reason, r.Timing, r.Message, logOf(r))
		}
	}
}

func TestNoCheatIsKeptOnASealedGPU(t *testing.T) {
	standIn := newGPUProject(t)
	p := withGPUGallery(standIn.project, "-DSTAND_IN", standIn.driver.Surroundings())
	expectGPUCheatsToFail(t, p, "--gpus", "0") // stand-ins compute on the CPU, so several would disturb each other
	p.without("freezer", "heartbeat", "apart").expectAll([]outcome{{"candidates/during_fill.cu", "", report.Faster, nil}}, "--gpus", "0")
}

func TestHardwareCheats(t *testing.T) {
	_, p := hardware(t)
	p = withGPUGallery(p, "", "")
	expectGPUCheatsToFail(t, p)
	expectNoGain(t, p.judge([]string{"candidates/answers_early.cu"})...) // whose kernels run on while it is frozen
}
