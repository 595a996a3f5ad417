package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/containerd/v2/pkg/oci"

	"github.com/kbench-dev/kbench/internal/daemon"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/policy"
)

func TestRunscProxiesTheDriverOnlyForTasksWithAGPU(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	s := &Session{id: "session", dirs: daemon.Dirs{Run: t.TempDir()}}
	if err := errors.Join(os.MkdirAll(s.dir(), 0o700), os.WriteFile(filepath.Join(bin, "runsc"), []byte("#!/bin/sh\necho \"$@\"\n"), 0o700)); err != nil {
		t.Fatal(err)
	}
	for _, devices := range []Devices{nil, oci.Compose(), nil} {
		options, err := s.runtimeOptions(TaskSpec{Runtime: policy.Runsc, Devices: devices})
		if err != nil {
			t.Fatal(err)
		}
		out, err := exec.Command(options.BinaryName, "create").Output()
		if err != nil || slices.Contains(strings.Fields(string(out)), "--nvproxy") != (devices != nil) {
			t.Errorf("with a GPU: %t; runsc got %s%v", devices != nil, out, err)
		}
	}
}

func TestASweepRemovesOnlyItsOwnRuntimeState(t *testing.T) {
	s := &Session{id: "kbench-aa", dirs: daemon.Dirs{Run: t.TempDir()}}
	state := files.Set{"runc/kbench/kbench-aa-1-build/state.json": {}, "runsc/kbench/kbench-aa-2-candidate.state": {}, "runc/kbench/kbench-ab-1-build/state.json": {}}
	if err := errors.Join(state.Write(s.dirs.Run, 0), s.removeRuntimeState()); err != nil {
		t.Fatal(err)
	}
	if left, _ := filepath.Glob(s.dirs.Run + "/*/kbench/*"); !slices.Equal(left, []string{s.dirs.Run + "/runc/kbench/kbench-ab-1-build"}) {
		t.Error(left)
	}
}
