package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/containerd/containerd/api/types/runc/options"

	"github.com/kbench-dev/kbench/internal/daemon"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/policy"
)

// FindRuntime returns the path of runc or runsc.
func FindRuntime(name string) (string, error) {
	for _, dir := range filepath.SplitList(daemon.SystemPath()) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(path) {
			return path, nil
		}
	}
	return "", fault.Host(fmt.Sprintf("install it (`sudo apt-get install %s`); kbench never substitutes another runtime", name),
		"the runtime %s is not installed", name)
}

// RuntimeVersion returns the first line that a runtime prints about itself.
func RuntimeVersion(ctx context.Context, name string) (string, error) {
	path, err := FindRuntime(name)
	if err != nil {
		return "", err
	}
	out, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return "", fault.Host("reinstall it", "%s --version failed: %w", path, err)
	}
	line, _, _ := strings.Cut(string(out), "\n")
	return strings.TrimPrefix(line, name+" version "), nil
}

// variant is one way to call a runtime.
type variant struct {
	name             string
	online, writable bool
}

// runtimeOptions makes the runc shim drive either runtime. gVisor's own shim
// needs capabilities that many hosts withhold, and would be one more thing to install.
func (s *Session) runtimeOptions(spec TaskSpec) (*options.Options, error) {
	v := variant{spec.Runtime, spec.Network != nil, spec.Root.Writable}
	once, _ := s.runtimes.LoadOrStore(v, sync.OnceValues(func() (string, error) {
		path, err := FindRuntime(v.name)
		if err != nil || v.name != policy.Runsc {
			return path, err
		}
		return s.wrapRunsc(path, v)
	}))
	binary, err := once.(func() (string, error))()
	return &options.Options{BinaryName: binary, Root: filepath.Join(s.dirs.Run, v.name)}, err
}

// wrapRunsc adds the flags that the shim cannot pass.
func (s *Session) wrapRunsc(path string, v variant) (string, error) {
	flags := "--network=none"
	if v.online {
		flags += " --host-uds=open"
	}
	if v.writable { // newer releases would keep the task's changes to themselves
		if known, _ := exec.Command(path, "flags").CombinedOutput(); strings.Contains(string(known), "-overlay2") {
			flags += " --overlay2=none"
		}
	}
	wrapper := filepath.Join(s.dir(), fmt.Sprint("runsc", s.serial.Add(1)))
	script := fmt.Sprintf("#!/bin/sh\nexec '%s' %s --oci-seccomp \"$@\"\n", strings.ReplaceAll(path, "'", `'\''`), flags)
	return wrapper, os.WriteFile(wrapper, []byte(script), 0o700)
}
