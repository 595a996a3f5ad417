package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/oci"
	continuity "github.com/containerd/continuity/fs"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/kbench-dev/kbench/internal/files"
)

// withMountPoints makes the mount points in a root that tasks share. If that is left
// to runc, two that are created at once race for the same file, and one fails.
func (r Root) withMountPoints(_ context.Context, _ oci.Client, _ *containers.Container, s *specs.Spec) error {
	if r.Dir == "" || r.Writable {
		return nil
	}
	for _, m := range s.Mounts {
		if slices.ContainsFunc(s.Mounts, func(outer specs.Mount) bool { return strings.HasPrefix(m.Destination, outer.Destination+"/") }) {
			continue
		}
		point, err := continuity.RootPath(r.Dir, m.Destination)
		if err == nil {
			err = MakeMountPoint(point, m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// MakeMountPoint makes the file or directory that m needs at point, unless it is there.
func MakeMountPoint(point string, m specs.Mount) error {
	if _, err := os.Stat(point); err == nil {
		return nil
	}
	if source, err := os.Stat(m.Source); m.Type != "bind" || err != nil || source.IsDir() {
		return files.Mkdir(point, os.Geteuid())
	}
	if err := files.Mkdir(filepath.Dir(point), os.Geteuid()); err != nil {
		return err
	}
	return os.WriteFile(point, nil, 0o644)
}
