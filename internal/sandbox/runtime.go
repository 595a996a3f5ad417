package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/containerd/containerd/api/types/runc/options"

	"github.com/kbench-dev/kbench/internal/cgroup"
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
	name                  string
	online, writable, gpu bool
	from                  *Snapshot
	pinning, joining      string
}

// runtimeOptions makes the runc shim drive either runtime. gVisor's own shim
// needs capabilities that many hosts withhold, and would be one more thing to install.
func (s *Session) runtimeOptions(spec TaskSpec) (*options.Options, error) {
	pinning, _ := s.pinning.Load().(string)
	joining, err := s.joining()
	if err != nil {
		return nil, err
	}
	v := variant{name: spec.Runtime, online: spec.Network != nil, writable: spec.Root.Writable, gpu: spec.Devices != nil,
		from: spec.From, pinning: pinning, joining: joining}
	once, _ := s.runtimes.LoadOrStore(v, sync.OnceValues(func() (string, error) { return s.wrap(v) }))
	binary, err := once.(func() (string, error))()
	return &options.Options{BinaryName: binary, Root: filepath.Join(s.dirs.Run, v.name)}, err
}

// restoring turns the shim's `start` into a `restore`.
const restoring = `for word; do
	shift
	if [ "$word" = start ]; then set -- "$@" restore --detach --image-path %s; else set -- "$@" "$word"; fi
done
`

// wrap returns the runtime's path, or that of a script which adds what the shim cannot pass.
func (s *Session) wrap(v variant) (string, error) {
	path, err := FindRuntime(v.name)
	if err != nil || v.name != policy.Runsc && v.pinning == "" && v.joining == "" {
		return path, err
	}
	script, command := "#!/bin/sh\n"+v.joining, v.pinning+quote(path)
	if v.name == policy.Runsc {
		command += " --network=none --oci-seccomp"
		if v.online {
			command += " --host-uds=open"
		}
		// Releases before 20260525 do not switch it on by themselves. Given to other tasks, it would need a driver.
		if v.gpu {
			command += " --nvproxy"
		}
		has := runscFlags(path)
		if v.writable && has("overlay2") { // or it would keep the task's changes to itself
			command += " --overlay2=none"
		}
		if has("gofer-network-namespace") { // or it would mount a shared one, and leave that behind
			command += " --gofer-network-namespace=new"
		}
	}
	if v.from != nil {
		script += fmt.Sprintf(restoring, quote(v.from.dir))
	}
	wrapper := filepath.Join(s.dir(), fmt.Sprint(v.name, s.serial.Add(1)))
	// A process forked meanwhile would hold the script open for writing, and make it busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return wrapper, os.WriteFile(wrapper, []byte(script+"exec "+command+` "$@"`+"\n"), 0o700)
}

func runscFlags(path string) (has func(flag string) bool) {
	known, _ := exec.Command(path, "flags").CombinedOutput() // its status varies with the release
	return func(flag string) bool { return strings.Contains(string(known), "-"+flag) }
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// KeepHelpersOn pins the built-in daemon, and so the shims and runtimes that it starts.
// Of a system daemon's, or one in another job's cgroups, only the runtimes are pinned. Tasks that exist already keep theirs where they are.
func (s *Session) KeepHelpersOn(cpus []int) error {
	if s.address == daemon.Builtin {
		pid, err := s.endpoint.PID()
		if err != nil {
			return err
		}
		err = cgroup.Pin(pid, cpus) // another job's cpuset refuses this
		if joining, _ := s.joining(); joining == "" {
			return err
		}
	}
	taskset, err := exec.LookPath("taskset")
	if err == nil {
		s.pinning.Store(quote(taskset) + " -c " + cgroup.FormatCPUs(cpus) + " ")
	}
	return err
}
