package sandbox

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/policy"
)

var someLimits = policy.Limits{CPUs: 1, Memory: 1 << 30, Pids: 128, Disk: 256 << 20}

func TestNoRlimitIsInherited(t *testing.T) {
	for _, runtime := range []string{policy.Runc, policy.Runsc} {
		var resources []int
		for _, l := range rlimits(runtime, someLimits) {
			resources = append(resources, l.resource)
		}
		slices.Sort(resources)
		if all := unix.RLIMIT_RTTIME + 1; len(resources) != all || len(slices.Compact(resources)) != all {
			t.Errorf("%s sets %v", runtime, resources)
		}
	}
}

func TestAHardLimitOfTheHostIsObeyedOrNamed(t *testing.T) {
	for _, c := range []struct {
		resource int
		ceiling  uint64
		refusal  string
	}{
		{unix.RLIMIT_NOFILE, 1024, ""}, {unix.RLIMIT_CORE, 0, ""}, {unix.RLIMIT_FSIZE, 256 << 20, ""},
		{unix.RLIMIT_NOFILE, 64, "RLIMIT_NOFILE of 256"}, {unix.RLIMIT_FSIZE, 1 << 20, "RLIMIT_FSIZE"},
		{unix.RLIMIT_AS, 1 << 29, "RLIMIT_AS"}, {unix.RLIMIT_NPROC, 100, "RLIMIT_NPROC of 128, and the host's hard limit is 100"},
	} {
		fitted, err := fitUnder(rlimits(policy.Runc, someLimits), func(resource int) uint64 {
			if resource == c.resource {
				return c.ceiling
			}
			return infinite
		})
		obeys := func(l rlimit) bool { return l.resource == c.resource && l.soft == c.ceiling && l.hard == c.ceiling }
		if c.refusal == "" && !slices.ContainsFunc(fitted, obeys) || c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%+v: got %+v, %v", c, fitted, err)
		}
	}
}
