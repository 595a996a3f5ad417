package cgroup

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"
)

// Favour gives the group the highest share of its CPUs among its siblings, or the usual one again.
// It does nothing where the group has no CPU controller of its own.
func (g *Group) Favour(on bool) {
	if dir := g.dirs["cpu"]; filepath.Base(dir) == filepath.Base(g.dirs["freezer"]) {
		setWeight(dir, on)
	}
}

// FavourParent does likewise for what NewParent made, since the tasks' neighbours lie outside that.
func FavourParent(parent string, on bool) {
	if parent == "" {
		return
	}
	setWeight(path.Join(root, parent), on)
	if scope := path.Dir(parent); path.Base(scope) == scopeOf(path.Base(parent)) {
		setWeight(path.Join(root, scope), on)
	}
}

// setWeight cannot fail a timing. Without the weight there is more noise, which the verifier sees.
func setWeight(dir string, highest bool) {
	name, weight := "cpu.shares", "1024"
	switch {
	case Unified() && highest:
		name, weight = "cpu.weight", "10000"
	case Unified():
		name, weight = "cpu.weight", "100"
	case highest:
		weight = "262144"
	}
	_ = write(dir, name, weight)
}

// LeaveSome keeps a group that is not timed from taking all of its CPUs, on v2, where it shares a favoured parent.
func (g *Group) LeaveSome(cpus int) {
	const period, share = 100_000, 95 // microseconds, and percent
	if Unified() {
		_ = write(g.dirs["cpu"], "cpu.max", fmt.Sprint(cpus*period*share/100, period)) // without the controller, nothing is favoured either
	}
}

// scopeOf names a session's systemd scope. It must not start like the session, whose cgroups are killed in a sweep.
func scopeOf(session string) string { return strings.Replace(session, "-", ".", 1) + ".scope" }
