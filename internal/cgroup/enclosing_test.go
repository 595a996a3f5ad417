package cgroup

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

// enclosure lays out a pod's cgroup with a container's in it.
func enclosure(t *testing.T, unified bool, files map[string]string) Enclosure {
	top := t.TempDir()
	inner := filepath.Join(top, "pod/container")
	if err := os.MkdirAll(inner, 0o755); err != nil {
		t.Fatal(err)
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(top, name), []byte(text+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return Enclosure{map[string]string{"memory": inner, "pids": inner, "cpu": inner}, top, unified}
}

func TestTheTightestEnclosingLimitCounts(t *testing.T) {
	for version, e := range map[string]Enclosure{
		"v1": enclosure(t, false, map[string]string{
			"memory.limit_in_bytes": "9223372036854771712", "cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000",
			"pod/memory.limit_in_bytes": "1000", "pod/memory.usage_in_bytes": "900", "pod/container/memory.limit_in_bytes": "500",
			"pod/memory.stat":      "inactive_file 7\ntotal_inactive_file 150\ntotal_active_file 50",
			"pod/cpu.cfs_quota_us": "75000", "pod/cpu.cfs_period_us": "50000", "pod/cpu.stat": "nr_throttled 9\nthrottled_time 2000000",
			"pod/container/cpu.cfs_quota_us": "400000", "pod/container/cpu.cfs_period_us": "100000",
			"pod/pids.max": "150", "pod/pids.current": "40", "pod/container/pids.max": "max",
		}),
		"v2": enclosure(t, true, map[string]string{
			"memory.max": "max", "cpu.max": "max 100000",
			"pod/memory.max": "1000", "pod/memory.current": "900", "pod/container/memory.max": "500",
			"pod/memory.stat": "file 800\ninactive_file 150\nactive_file 50",
			"pod/cpu.max":     "75000 50000", "pod/cpu.stat": "nr_throttled 9\nthrottled_usec 2000", "pod/container/cpu.max": "400000 100000",
			"pod/pids.max": "150", "pod/pids.current": "40", "pod/container/pids.max": "max",
		}),
	} {
		pod := filepath.Join(e.top, "pod")
		memory, _ := e.Memory()
		pids, _ := e.Pids()
		if memory != (Room{pod, 1000, 300}) || pids != (Room{pod, 150, 110}) || e.CPUs() != 1.5 || e.throttled() != 2*time.Millisecond {
			t.Errorf("%s: memory %+v, pids %+v, %g CPUs, throttled for %s", version, memory, pids, e.CPUs(), e.throttled())
		}
	}
}

func TestWhatCannotBeReadIsNoLimit(t *testing.T) {
	for _, e := range []Enclosure{{top: root}, enclosure(t, true, map[string]string{"memory.max": "junk", "cpu.max": "5", "pids.max": ""})} {
		_, memory := e.Memory()
		_, pids := e.Pids()
		if memory || pids || e.CPUs() != 0 {
			t.Errorf("%+v has a limit", e)
		}
	}
}

func TestBusyTimeLeavesOutIdleTimeAndOtherCPUs(t *testing.T) {
	if got := busyTime("cpu  9 9 9 9 9 9 9 9\ncpu0 1 1 1 50 50 1 1 1\ncpu1 7 7 7 7 7 7 7 7\ncpu2 4 0 0 9 9 0 0 0 3 3\nintr 1", []int{0, 2}); got != 100*time.Millisecond {
		t.Errorf("busy for %s", got)
	}
}
