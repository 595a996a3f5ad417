package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/test/harness"
)

// probeWorkerVariable holds the worker's path, and is set only in the process of a part.
const probeWorkerVariable = "KBENCH_PROBE_WORKER"

// probeSwitchDelay is what the stand-in takes to change contexts.
const probeSwitchDelay = 100 * time.Microsecond

var buildProbeWorker = sync.OnceValues(func() (string, error) {
	path := filepath.Join(host.Dir, "probe-worker")
	gcc := exec.Command("gcc", "-O1", "-Wall", "-Wextra", "-Werror", "-I", "internal/cuda", "-I", "testdata/standin",
		"-o", path, "testdata/probe/worker.c", "-ldl")
	gcc.Dir = "../.."
	if out, err := gcc.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the probe's worker: %w\n%s", err, out)
	}
	return path, nil
})

// probePart runs the rest of a test in a process of its own, so that a hang or a crash in the driver
// stops no other part. `make test-gpu` gives that process the first GPU, and `make e2e` the stand-in.
func probePart(t *testing.T, limit time.Duration, part func()) {
	if os.Getenv(probeWorkerVariable) != "" {
		part()
		return
	}
	worker, err := buildProbeWorker()
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	// At its timeout the process prints its stacks, which name the driver call that hung.
	cmd := exec.Command(self, "-test.v", "-test.run", "^"+t.Name()+"$", "-test.timeout", limit.String())
	cmd.Env = append(os.Environ(), probeWorkerVariable+"="+worker)
	if onHardware() {
		cmd.Env = append(cmd.Env, probeHardwareEnv(t)...)
	} else {
		cmd.Env = append(cmd.Env, probeStandInEnv(t)...)
	}
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stdout
	must(t, runProbeProcess(cmd, limit+10*time.Second))
}

// runProbeProcess ends whatever cmd leaves running. It does not wait beyond
// the limit, as a process that is stuck in the driver may never die.
func runProbeProcess(cmd *exec.Cmd, limit time.Duration) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	defer syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) //nolint:errcheck // the group is usually gone
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-time.After(limit):
		return fmt.Errorf("its process did not end within %s", limit)
	}
}

func probeHardwareEnv(t *testing.T) []string {
	device := firstGPU(t)
	if trouble := device.AwaitIdle(t.Context(), 10*time.Second); trouble != nil {
		t.Errorf("the figures that follow cannot be trusted: %s", trouble.Message)
	}
	// The verifier's task has no cache of compiled PTX either.
	return []string{"CUDA_VISIBLE_DEVICES=" + device.UUID, "CUDA_CACHE_DISABLE=1"}
}

// probeStandInEnv shows a process outside any container only the stand-in's first GPU.
func probeStandInEnv(t *testing.T) []string {
	driver := newGPUProject(t).driver
	must(t, driver.Configure(0, harness.GPUSettings{SwitchDelay: probeSwitchDelay}))
	dev := t.TempDir()
	for _, node := range []string{"nvidiactl", "nvidia3"} { // the minor numbers run backwards
		must(t, os.Symlink(filepath.Join(host.Dir, "standin/dev", node), filepath.Join(dev, node)))
	}
	return append(driver.Env(), "STANDIN_DEV="+dev)
}
