package sandbox

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/policy"
)

func TestTheStackIsThePolicysOrAWarningSaysWhyNot(t *testing.T) {
	const unlimited = unix.RLIM_INFINITY
	for _, c := range []struct {
		runtime             string
		stack               policy.Size
		chosen              bool
		ceiling, soft, hard uint64
		warning             string
	}{
		{policy.Runc, 1 << 30, true, unlimited, 1 << 30, 1 << 30, ""},
		{policy.Runc, 0, false, unlimited, 8 << 20, unlimited, ""},
		{policy.Runc, 0, false, 1 << 20, 1 << 20, 1 << 20, ""},
		{policy.Runc, 256 << 20, false, 64 << 20, 64 << 20, 64 << 20, "tasks get 64MiB"},
		{policy.Runsc, 256 << 20, false, unlimited, 256 << 20, 256 << 20, ""},
		{policy.Runsc, 128 << 20, true, unlimited, 128 << 20, 128 << 20, ""},
		{policy.Runsc, 1 << 30, true, unlimited, 1 << 30, 1 << 30, "at most 128MiB"},
	} {
		limit, warning := stackLimit(c.stack, c.ceiling), stackShortfall(c.runtime, c.stack, c.chosen, c.ceiling)
		if limit.Soft != c.soft || limit.Hard != c.hard || !strings.Contains(warning, c.warning) || (warning == "") != (c.warning == "") {
			t.Errorf("%+v: got %+v and the warning %q", c, limit, warning)
		}
	}
}
