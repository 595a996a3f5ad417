package cgroup

// Usage is what the kernel counted.
type Usage struct {
	PeakMemory int64 // bytes; 0 where the kernel keeps no peak
	OOMKilled  bool  // by this cgroup's limit, or because the host ran out
	HitMemory  bool  // this cgroup's own limit was reached
	HitPids    bool  // this cgroup's own limit refused a fork
	// ForkRefused means that some limit did, which may be that of an enclosing cgroup.
	ForkRefused bool
}

// Mark has Usage overlook the forks that enclosing limits have refused to others so far.
func (g *Group) Mark() { g.refusedBefore = g.Enclosure().forksRefused() }

// Usage must be called once the group's processes have ended, and before the runtime deletes it.
func (g *Group) Usage() Usage {
	// v1, and v2 before Linux 6.11, count a refusal where the fork was tried. Later ones count it where the limit is.
	counted := g.number("pids.events", "pids.events", "max ") > 0
	u := Usage{
		PeakMemory:  g.number("memory.max_usage_in_bytes", "memory.peak", ""),
		OOMKilled:   g.number("memory.oom_control", "memory.events", "oom_kill ") > 0,
		HitPids:     counted && g.reachedOwnPids(),
		ForkRefused: counted || g.Enclosure().forksRefused() > g.refusedBefore,
	}
	if Unified() {
		u.HitMemory = g.number("memory.", "memory.events", "oom ") > 0
	} else {
		// With swap accounted, v1 counts no failures, so go by the peak. Charges come in batches.
		u.HitMemory = u.PeakMemory >= g.number("memory.limit_in_bytes", "", "")-4<<20
	}
	return u
}

// reachedOwnPids goes by the peak. Before Linux 6.1 there is none, and it asks whether there was room to reach the limit.
func (g *Group) reachedOwnPids() bool {
	limit := g.number("pids.max", "pids.max", "")
	if peak := g.number("pids.peak", "pids.peak", ""); peak > 0 {
		return peak >= limit
	}
	enclosing, limited := g.Enclosure().Pids()
	return !limited || enclosing.Free >= limit
}
