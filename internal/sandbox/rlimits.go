package sandbox

import (
	"fmt"
	"sync"

	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/daemon"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/policy"
)

const infinite = unix.RLIM_INFINITY

// rlimit is one resource limit of a task's processes.
type rlimit struct {
	resource   int
	name       string
	soft, hard uint64
	// least is the lowest that a host may impose. Below it, code within the policy's limits would fail.
	least uint64
}

// rlimits sets every one, so that no verdict depends on the ulimit of whoever started containerd.
// What the cgroup or the workspace bounds is not bounded again.
func rlimits(runtime string, l policy.Limits) []rlimit {
	_, pids := enforced(l, runtime)
	processes := uint64(infinite) // the kernel counts those of every task with the same user
	if runtime == policy.Runsc {  // a sleeping thread there costs the host no thread, so gVisor must count it
		processes = uint64(pids)
	}
	stack := stackLimit(l.Stack, stackCeiling(runtime))
	fixed := func(resource int, name string, value, least uint64) rlimit {
		return rlimit{resource, name, value, value, least}
	}
	limits := []rlimit{
		fixed(unix.RLIMIT_NOFILE, "NOFILE", 4096, 256),
		// Unlike 0, a limit of 1 also keeps cores from a crash handler on the host.
		fixed(unix.RLIMIT_CORE, "CORE", 1, 0),
		// A real-time thread could starve the kernel's own work on its CPU.
		fixed(unix.RLIMIT_RTPRIO, "RTPRIO", 0, 0),
		fixed(unix.RLIMIT_NICE, "NICE", 0, 0),
		fixed(unix.RLIMIT_MEMLOCK, "MEMLOCK", 8<<20, 0),
		fixed(unix.RLIMIT_MSGQUEUE, "MSGQUEUE", 800<<10, 0),
		fixed(unix.RLIMIT_SIGPENDING, "SIGPENDING", 16384, 0),
		// Every host has a bound of some thousands, and a policy may well give more to mean no limit.
		fixed(unix.RLIMIT_NPROC, "NPROC", processes, uint64(min(pids, 1024))),
		fixed(unix.RLIMIT_AS, "AS", infinite, uint64(l.Memory)),
		fixed(unix.RLIMIT_DATA, "DATA", infinite, uint64(l.Memory)),
		fixed(unix.RLIMIT_FSIZE, "FSIZE", infinite, uint64(l.Disk)),
		fixed(unix.RLIMIT_CPU, "CPU", infinite, uint64(l.Timeout.Seconds())*uint64(l.CPUs)),
		fixed(unix.RLIMIT_RSS, "RSS", infinite, 0),
		fixed(unix.RLIMIT_LOCKS, "LOCKS", infinite, 0),
		fixed(unix.RLIMIT_RTTIME, "RTTIME", infinite, 0),
		{unix.RLIMIT_STACK, "STACK", stack.Soft, stack.Hard, stack.Soft},
	}
	if runtime == policy.Runsc { // the stack of gVisor's own process is no bound on its tasks'
		limits[len(limits)-1].least = 0
	}
	return limits
}

func toOCI(limits []rlimit) (converted []specs.POSIXRlimit) {
	for _, l := range limits {
		converted = append(converted, specs.POSIXRlimit{Type: "RLIMIT_" + l.name, Soft: l.soft, Hard: l.hard})
	}
	return converted
}

// mayRaiseLimits finds out by trying, as root in a container often may not.
var mayRaiseLimits = sync.OnceValue(func() bool {
	for _, resource := range []int{unix.RLIMIT_MSGQUEUE, unix.RLIMIT_SIGPENDING, unix.RLIMIT_NICE} {
		var own unix.Rlimit
		if unix.Getrlimit(resource, &own) == nil && own.Max != infinite {
			return unix.Setrlimit(resource, &unix.Rlimit{Cur: own.Cur, Max: own.Max + 1}) == nil
		}
	}
	return false
})

// ceiling returns the highest limit that a process of root's, or its children, can set.
func ceiling(pid, resource int) uint64 {
	var limit unix.Rlimit
	if mayRaiseLimits() || unix.Prlimit(pid, resource, nil, &limit) != nil {
		return infinite
	}
	return limit.Max
}

// fitRlimits returns the option that keeps a task's limits to those that the runtime can set.
// It inherits containerd's, which may have been started by another kbench.
func (s *Session) fitRlimits(spec TaskSpec) (oci.SpecOpts, error) {
	wanted := rlimits(spec.Runtime, spec.Limits)
	pid, _ := s.endpoint.PID() // 0 stands for this process
	fitted, err := fitUnder(wanted, func(resource int) uint64 { return ceiling(pid, resource) })
	if spec.Runtime == policy.Runsc && s.address == daemon.Builtin {
		liftSoftLimits(pid)
	}
	if spec.Runtime == policy.Runsc { // gVisor keeps limits of its own
		fitted = wanted
	}
	return edit(func(s *specs.Spec) { s.Process.Rlimits = toOCI(fitted) }), err
}

// fitUnder lowers limits to their ceilings, or refuses if one is too low.
func fitUnder(limits []rlimit, ceilingOf func(resource int) uint64) (fitted []rlimit, _ error) {
	for _, l := range limits {
		most := ceilingOf(l.resource)
		if most < l.least {
			hint := fmt.Sprintf("start kbench and containerd under a higher one (`prlimit` lists %s), or with CAP_SYS_RESOURCE", l.name)
			return nil, fault.Host(hint, "it needs an RLIMIT_%s of %d, and the host's hard limit is %d", l.name, l.least, most)
		}
		l.soft, l.hard = min(l.soft, most), min(l.hard, most)
		fitted = append(fitted, l)
	}
	return fitted, nil
}

// liftSoftLimits is for the built-in daemon. gVisor's own processes do a task's work under the limits that they inherit from it.
func liftSoftLimits(pid int) {
	for _, resource := range []int{unix.RLIMIT_AS, unix.RLIMIT_DATA, unix.RLIMIT_FSIZE, unix.RLIMIT_CPU, unix.RLIMIT_NPROC} {
		most := ceiling(pid, resource)
		_ = unix.Prlimit(pid, resource, &unix.Rlimit{Cur: most, Max: most}, nil) // if it has died, no task starts
	}
}
