package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Joins returns the files to which a child of the process pid must write its own id,
// to be in the same cgroups as the caller. There are none if pid is there already.
func Joins(pid int) ([]string, error) {
	ours, err := membership(os.Getpid())
	if err != nil {
		return nil, err
	}
	theirs, err := membership(pid)
	if err != nil {
		return nil, err
	}
	if Unified() {
		if ours[""] == theirs[""] {
			return nil, nil
		}
		return []string{filepath.Join(root, ours[""], "cgroup.procs")}, nil
	}
	mounts, err := hierarchies()
	var files []string
	for _, m := range mounts {
		for controller := range strings.SplitSeq(m.VFSOptions, ",") {
			if strings.HasPrefix(m.Mountpoint, root) && ours[controller] != theirs[controller] {
				files = append(files, filepath.Join(m.Mountpoint, strings.TrimPrefix(ours[controller], m.Root), "cgroup.procs"))
			}
		}
	}
	return slices.Compact(files), err
}
