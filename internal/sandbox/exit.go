package sandbox

import (
	"os"
	"slices"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/policy"
)

// openProcess returns a pidfd, or nil if the kernel gives none.
func openProcess(pid int) *os.File {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), "pidfd")
}

// diedOfSIGKILL tells that signal from exit(137), as containerd does not. Nothing in a task can
// send it to the task's first process. Before Linux 6.15 the kernel does not say, and it returns false.
func diedOfSIGKILL(process *os.File) bool {
	info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
	if process == nil || unix.IoctlPidfdInfo(int(process.Fd()), &info) != nil || info.Mask&unix.PIDFD_INFO_EXIT == 0 {
		return false
	}
	status := syscall.WaitStatus(info.Exit_code)
	return status.Signaled() && status.Signal() == unix.SIGKILL
}

// forbidCPULimit keeps a task from setting RLIMIT_CPU, by which it could have the kernel send it
// SIGKILL. The other resources are listed one by one, as the kernel reads only the low half of that argument.
func forbidCPULimit(profile *specs.LinuxSeccomp) {
	for i, rule := range profile.Syscalls {
		profile.Syscalls[i].Names = slices.DeleteFunc(rule.Names, func(name string) bool { return name == "setrlimit" || name == "prlimit64" })
	}
	allow := func(call string, argument uint, value int) {
		profile.Syscalls = append(profile.Syscalls, specs.LinuxSyscall{
			Names: []string{call}, Action: specs.ActAllow,
			Args: []specs.LinuxSeccompArg{{Index: argument, Value: uint64(value), Op: specs.OpEqualTo}},
		})
	}
	allow("prlimit64", 2, 0) // with no new limit, it only reads
	for resource := unix.RLIMIT_CPU + 1; resource <= unix.RLIMIT_RTTIME; resource++ {
		allow("setrlimit", 0, resource)
		allow("prlimit64", 1, resource)
	}
}

func killedFromOutside(role policy.Role) error {
	return fault.Host("look for earlyoom, systemd-oomd or a job scheduler in the host's logs", "the %s task was killed from outside", role)
}

func outOfMemory(around cgroup.Enclosure) error {
	const message, hint = "the host ran out of memory and killed a task that was within its own limit", "give kbench more memory, or lower --jobs"
	if room, limited := around.Memory(); limited {
		return fault.Host(hint, message+" (the cgroup %s allows %s in all)", room.Dir, policy.Size(room.Limit))
	}
	return fault.Host(hint, message)
}

func outOfProcesses(role policy.Role, around cgroup.Enclosure) error {
	const message, hint = "the host refused a process or thread while the %s task was within its own limit", "raise the pids limit around kbench, or lower --jobs"
	if room, limited := around.Pids(); limited {
		return fault.Host(hint, message+" (the cgroup %s allows %d in all)", role, room.Dir, room.Limit)
	}
	return fault.Host(hint, message, role)
}
