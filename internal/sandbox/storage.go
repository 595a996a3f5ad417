package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/errdefs"

	"github.com/kbench-dev/kbench/internal/daemon"
)

// Hold returns a context under which what containerd stores lasts as long as the
// session. After that it is collected, unless an image refers to it.
func (s *Session) Hold(ctx context.Context) (context.Context, error) {
	s.leased.Store(true)
	_, err := s.client.LeasesService().Create(ctx, leases.WithID(s.id))
	if errdefs.IsAlreadyExists(err) {
		err = nil
	}
	return leases.WithLease(ctx, s.id), err
}

// HoldSnapshot keeps a snapshot that exists already, even if its image is removed meanwhile.
func (s *Session) HoldSnapshot(ctx context.Context, snapshotter, name string) error {
	ctx, err := s.Hold(ctx)
	if err != nil {
		return err
	}
	return s.client.LeasesService().AddResource(ctx, leases.Lease{ID: s.id}, leases.Resource{ID: name, Type: "snapshots/" + snapshotter})
}

// release waits for the collection, as the built-in daemon may leave before its next one.
func (s *Session) release(ctx context.Context) error {
	if !s.leased.Load() && !s.untidy.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := s.client.LeasesService().Delete(ctx, leases.Lease{ID: s.id}, leases.SynchronousDelete)
	if err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("release the session's snapshots: %w", err)
	}
	return nil
}

func scratchDir(dirs daemon.Dirs) string { return filepath.Join(dirs.Data, "scratch") }

func (s *Session) scratch() string { return filepath.Join(scratchDir(s.dirs), s.id) }

// NewScratch makes a directory on the disk of Dirs().Data. It goes with the session
// unless the caller renames it.
func (s *Session) NewScratch() (string, error) {
	dir := filepath.Join(s.scratch(), fmt.Sprint(s.serial.Add(1)))
	return dir, os.MkdirAll(dir, 0o700)
}

// orphanedScratch lists the directories of sessions that a reboot has erased.
func orphanedScratch(dirs daemon.Dirs) (orphans []string) {
	entries, _ := os.ReadDir(scratchDir(dirs)) // absent until the first setup
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(sessionsDir(dirs), entry.Name()+".lock")); errors.Is(err, os.ErrNotExist) {
			orphans = append(orphans, filepath.Join(scratchDir(dirs), entry.Name()))
		}
	}
	return orphans
}
