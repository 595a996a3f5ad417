package e2e

// The probe measures what sealed timing on a GPU relies on. `make test-gpu` runs it first, in the
// order of these files' numbers. `make e2e` runs all but this file against the stand-in, where
// the figures mean nothing, and only what noise cannot upset is asserted.

import (
	"regexp"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/test/harness"
)

func TestProbeSharingUnderRunc(t *testing.T) {
	needHardware(t)
	probePart(t, 2*time.Minute, func() {
		device, p := hardware(t)
		t.Logf("%s has the driver %s, and %d MiB", device, device.Driver, device.Memory>>20)
		expectDoctorToSeal(p, "runc")
	})
}

func TestProbeSharingUnderRunsc(t *testing.T) {
	needHardware(t)
	if !runscSupports(t, firstGPU(t)) {
		t.SkipNow()
	}
	probePart(t, 2*time.Minute, func() {
		_, p := hardware(t)
		expectDoctorToSeal(p, "runsc")
	})
}

// expectDoctorToSeal reads the report, as a GPU that cannot be sealed does not change the status.
func expectDoctorToSeal(p project, runtime string) {
	result := harness.Run(p.command("doctor", "--runtime", runtime))
	p.t.Logf("kbench doctor took %s, with %s", result.Took.Round(time.Second), result)
	if !regexp.MustCompile(`(?m)^ok +` + runtime + `: sealed GPU`).MatchString(result.Stdout) {
		p.t.Errorf("the GPU cannot be sealed with the worker under %s", runtime)
	}
}
