package sandbox

import (
	"fmt"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/policy"
)

const (
	// usualStack is Linux's default. Tasks whose limits name no stack start with it.
	usualStack = 8 << 20
	// runscStack is the most that gVisor maps for a process's first thread, whatever the limit.
	runscStack = 128 << 20
)

// hostStackCeiling is the highest limit that runc can set. Only trying shows whether
// the caller's hard limit can be lifted: root in a container often may not.
var hostStackCeiling = sync.OnceValue(func() uint64 {
	var own unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_STACK, &own); err != nil {
		return unix.RLIM_INFINITY
	}
	if err := unix.Setrlimit(unix.RLIMIT_STACK, &unix.Rlimit{Cur: own.Cur, Max: unix.RLIM_INFINITY}); err != nil {
		return own.Max
	}
	return unix.RLIM_INFINITY
})

func stackCeiling(runtime string) uint64 {
	if runtime == policy.Runsc { // gVisor keeps limits of its own
		return unix.RLIM_INFINITY
	}
	return hostStackCeiling()
}

func stackLimit(stack policy.Size, ceiling uint64) specs.POSIXRlimit {
	soft, hard := uint64(stack), uint64(stack)
	if stack == 0 { // compilers raise their own
		soft, hard = usualStack, ceiling
	}
	return specs.POSIXRlimit{Type: "RLIMIT_STACK", Soft: min(soft, ceiling), Hard: min(hard, ceiling)}
}

// StackShortfall returns a warning if tasks will get less stack than their limit says, or "".
// chosen means that the limit is not the default, which is documented to be more than gVisor gives.
func StackShortfall(runtime string, stack policy.Size, chosen bool) string {
	return stackShortfall(runtime, stack, chosen, stackCeiling(runtime))
}

func stackShortfall(runtime string, stack policy.Size, chosen bool, ceiling uint64) string {
	switch {
	case uint64(stack) > ceiling:
		return fmt.Sprintf("limits.run.stack is %s, but tasks get %s, as kbench may not raise its own hard limit; start it under a higher `ulimit -Hs`",
			stack, policy.Size(ceiling))
	case runtime == policy.Runsc && chosen && stack > runscStack:
		return fmt.Sprintf("limits.run.stack is %s, but gVisor gives a process's first thread at most %s; runc has no such bound",
			stack, policy.Size(runscStack))
	}
	return ""
}
