package cgroup

import "strconv"

// RaiseMemory sets a higher memory limit, with no more swap than before.
func (g *Group) RaiseMemory(bytes int64) error {
	names := []string{"memory.max"}
	if !Unified() {
		names = []string{"memory.limit_in_bytes"}
	}
	if !Unified() && CanLimitSwap() { // this one includes the other, and may never be below it
		names = []string{"memory.memsw.limit_in_bytes", "memory.limit_in_bytes"}
	}
	for _, name := range names {
		if err := write(g.dirs["memory"], name, strconv.FormatInt(bytes, 10)); err != nil {
			return unenforced("memory", err)
		}
	}
	return nil
}
