package sandbox

import (
	"context"
	"slices"

	"github.com/containerd/containerd/v2/contrib/seccomp"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/policy"
)

// gVisor's kernel and file server live in the task's cgroup, so they get room on top
// of its limits. Each process that it runs also costs up to ten threads on the host.
const (
	runscMemory     = 96 << 20
	runscPids       = 128
	runscPerProcess = 10
)

// enforced returns the memory and process limits to set on the cgroup.
func enforced(l policy.Limits, runtime string) (memory, pids int64) {
	if runtime == policy.Runsc {
		return int64(l.Memory) + runscMemory, runscPerProcess*int64(l.Pids) + runscPids
	}
	// runc's own threads count until it hands over to the task.
	return int64(l.Memory), int64(max(l.Pids, 8))
}

// isolation returns what confines a task, to apply to containerd's default spec.
func isolation(role policy.Role, runtime string, limits policy.Limits, cpus []int) []oci.SpecOpts {
	return []oci.SpecOpts{
		unprivileged(role),
		oci.WithRootFSReadonly(),
		oci.WithHostname("kbench"),
		oci.WithLinuxNamespace(specs.LinuxNamespace{Type: specs.CgroupNamespace}),
		oci.WithoutMounts("/run", "/dev/shm", "/dev/mqueue"), // each would be writable, outside the workspace
		edit(maskProc),
		resources(runtime, limits, cpus),
		edit(func(s *specs.Spec) { s.Process.Rlimits = toOCI(rlimits(runtime, limits)) }),
		filterSyscalls(role, runtime), // last, as the default profile depends on the capabilities
	}
}

func edit(change func(*specs.Spec)) oci.SpecOpts {
	return func(_ context.Context, _ oci.Client, _ *containers.Container, s *specs.Spec) error {
		change(s)
		return nil
	}
}

func unprivileged(role policy.Role) oci.SpecOpts {
	return edit(func(s *specs.Spec) {
		s.Process.User = specs.User{UID: uint32(role.UID()), GID: uint32(role.UID()), Umask: new(uint32(0o022))}
		s.Process.Capabilities = &specs.LinuxCapabilities{}
		s.Process.NoNewPrivileges = true
	})
}

// asRoot lets the setup of an image do what package managers do: own any file in
// its root, and drop to another user. It goes after isolation, so that the seccomp
// filter stays that of a task with no capabilities.
func asRoot() oci.SpecOpts {
	caps := []string{"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_SETGID", "CAP_SETUID"}
	return edit(func(s *specs.Spec) {
		s.Root.Readonly = false
		s.Process.User.UID, s.Process.User.GID = 0, 0
		s.Process.Capabilities = &specs.LinuxCapabilities{Bounding: caps, Effective: caps, Permitted: caps}
	})
}

func maskProc(s *specs.Spec) {
	s.Linux.MaskedPaths = append(s.Linux.MaskedPaths, "/proc/cmdline", "/proc/interrupts", "/proc/kallsyms", "/proc/locks")
}

func resources(runtime string, limits policy.Limits, cpus []int) oci.SpecOpts {
	memory, pids := enforced(limits, runtime)
	return edit(func(s *specs.Spec) {
		r := s.Linux.Resources
		r.CPU = &specs.LinuxCPU{Cpus: cgroup.FormatCPUs(cpus)}
		r.Pids = &specs.LinuxPids{Limit: &pids}
		r.Memory = &specs.LinuxMemory{Limit: &memory, Swap: &memory}
		if !cgroup.CanLimitSwap() {
			r.Memory = &specs.LinuxMemory{Limit: &memory, Swappiness: new(uint64(0))}
		}
	})
}

// offTheClock lists calls that leave the kernel working after their caller is
// frozen: asynchronous I/O, timers that would interrupt the reference, and
// write-back. io_uring and userfaultfd are absent from the default profile.
var offTheClock = []string{
	"io_setup", "io_submit", "io_cancel", "io_destroy", "io_getevents", "io_pgetevents", "io_pgetevents_time64",
	"timer_create", "timerfd_create", "sync", "syncfs", "readahead", "vmsplice",
}

// needless lists calls that no compiler or kernel under test has a use for.
var needless = []string{"ptrace", "process_vm_readv", "process_vm_writev", "modify_ldt", "socketcall", "fanotify_mark", "name_to_handle_at"}

func filterSyscalls(role policy.Role, runtime string) oci.SpecOpts {
	return edit(func(s *specs.Spec) {
		s.Linux.Seccomp = seccompProfile(s, runtime)
		if runtime == policy.Runc && role != policy.Setup {
			forbidCPULimit(s.Linux.Seccomp)
		}
	})
}

func seccompProfile(s *specs.Spec, runtime string) *specs.LinuxSeccomp {
	profile := seccomp.DefaultProfile(s)
	profile.Architectures = nil // the native one only
	var rules []specs.LinuxSyscall
	for _, rule := range profile.Syscalls {
		rule.Names = slices.DeleteFunc(slices.Clone(rule.Names), func(name string) bool {
			return name == "socket" || slices.Contains(offTheClock, name) || slices.Contains(needless, name)
		})
		// The C library falls back from clone3 on ENOSYS, but gVisor turns every refusal into EPERM.
		if runtime == policy.Runsc && slices.Equal(rule.Names, []string{"clone3"}) {
			rule.Action, rule.ErrnoRet = specs.ActAllow, nil
		}
		if len(rule.Names) > 0 {
			rules = append(rules, rule)
		}
	}
	// These families stay inside the network namespace. AF_VSOCK, for one, does not.
	for _, family := range []uint64{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK} {
		rules = append(rules, specs.LinuxSyscall{
			Names: []string{"socket"}, Action: specs.ActAllow,
			Args: []specs.LinuxSeccompArg{{Index: 0, Value: family, Op: specs.OpEqualTo}},
		})
	}
	profile.Syscalls = rules
	return profile
}
