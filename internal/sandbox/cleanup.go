package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/errdefs"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/daemon"
	"github.com/kbench-dev/kbench/internal/flock"
)

// GuardCommand is the hidden first argument that makes kbench call Guard.
const GuardCommand = "__guard"

const sessionLabel = "dev.kbench.session"

// register creates the session's lock file, which holds the daemon's address. It
// is written and locked under the directory's lock, so collect never sees it half made.
func (s *Session) register(ctx context.Context) error {
	all, err := lockSessions(ctx, s.dirs)
	if err != nil {
		return err
	}
	defer all.Close()
	if s.address != daemon.Builtin {
		if s.address, err = filepath.Abs(s.address); err != nil {
			return err
		}
	}
	if err := os.WriteFile(s.dir()+".lock", []byte(s.address), 0o600); err != nil {
		return err
	}
	s.lock, err = flock.Open(ctx, s.dir()+".lock", flock.Exclusive)
	return err
}

func lockSessions(ctx context.Context, dirs daemon.Dirs) (*os.File, error) {
	return flock.Open(ctx, filepath.Join(dirs.Run, "sessions.lock"), flock.Exclusive)
}

func (s *Session) startGuard() error {
	guard := daemon.Detached("guard", GuardCommand, s.dirs.Run, s.dirs.Data, s.id)
	if err := guard.Start(); err != nil {
		return fmt.Errorf("start the clean-up guard: %w", err)
	}
	s.guard = guard
	return nil
}

// Guard sleeps until the session's process has died, however it died, and then
// removes what it left.
func Guard(dirs daemon.Dirs, id string) error {
	ctx := context.Background()
	// Nobody waits for the guard, and on a busy host each task may take many seconds to delete.
	s := &Session{id: id, dirs: dirs, patience: callTimeout}
	lock, err := os.Open(s.dir() + ".lock")
	if err != nil {
		return err
	}
	if err := flock.Wait(ctx, lock, flock.Exclusive); err != nil {
		return err
	}
	return s.adopt(ctx, lock)
}

// Collect removes what dead sessions left, spares live ones, and counts the former.
func Collect(ctx context.Context, config Config) (int, error) {
	dirs, err := config.prepare()
	if err != nil {
		return 0, err
	}
	return collect(ctx, dirs)
}

func collect(ctx context.Context, dirs daemon.Dirs) (removed int, err error) {
	all, err := lockSessions(ctx, dirs)
	if err != nil {
		return 0, err
	}
	dead := map[string]*os.File{}
	entries, err := os.ReadDir(sessionsDir(dirs))
	for _, entry := range entries {
		id, isLock := strings.CutSuffix(entry.Name(), ".lock")
		if !isLock {
			continue
		}
		if lock, err := os.Open(filepath.Join(sessionsDir(dirs), entry.Name())); err == nil && flock.Try(lock, flock.Exclusive) {
			dead[id] = lock
		} else if err == nil {
			_ = lock.Close()
		}
	}
	orphans := orphanedScratch(dirs)
	_ = all.Close()
	for _, dir := range orphans {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	for id, lock := range dead {
		if adoptErr := (&Session{id: id, dirs: dirs}).adopt(ctx, lock); adoptErr != nil {
			err = errors.Join(err, fmt.Errorf("session %s: %w", id, adoptErr))
		} else {
			removed++
		}
	}
	return removed, err
}

// adopt removes a dead session, given its lock.
func (s *Session) adopt(ctx context.Context, lock *os.File) error {
	address, err := io.ReadAll(lock)
	if _, statErr := os.Stat(lock.Name()); err != nil || statErr != nil {
		return errors.Join(err, lock.Close()) // removed while this process waited
	}
	s.lock, s.address = lock, string(address)
	s.untidy.Store(true)
	return s.remove(ctx)
}

// remove keeps the lock file while anything remains, so that a later run tries again.
func (s *Session) remove(ctx context.Context) error {
	var err error
	if s.untidy.Load() {
		err = s.sweep(ctx)
	} else {
		cgroup.RemoveParent(s.cgroups)
	}
	// Mounts go before the snapshots and folders that they show.
	err = errors.Join(err, unmount(s.dir()), os.RemoveAll(s.scratch()))
	if s.client != nil {
		err = errors.Join(err, s.release(ctx))
		_ = s.client.Close()
	}
	if s.endpoint != nil {
		s.endpoint.Close()
	}
	if err == nil {
		err = os.Remove(s.lock.Name())
	}
	return errors.Join(err, s.lock.Close())
}

// sweep finds the session's tasks by name and label instead of trusting any
// record of them. It repeats, since a task that was being created may still appear.
func (s *Session) sweep(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(s.patience, cleanupTimeout))
	defer cancel()
	for ; ; time.Sleep(50 * time.Millisecond) {
		groups := cgroup.Find(s.id)
		cgroup.KillAll(groups) // first, as it needs no daemon
		unreachable := s.reach(ctx)
		if err = unreachable; err == nil {
			err = s.deleteContainers(ctx)
		}
		if err == nil {
			s.killShims()
			err = s.removeRuntimeState()
		}
		var busy error
		for _, dir := range groups {
			if err := os.Remove(dir); !errors.Is(err, os.ErrNotExist) {
				busy = errors.Join(busy, err)
			}
		}
		if ctx.Err() != nil || busy == nil && (unreachable != nil || err == nil && len(groups) == 0) {
			return errors.Join(err, busy)
		}
	}
}

func (s *Session) reach(ctx context.Context) error {
	if s.client == nil {
		return s.connect(ctx)
	}
	if err := s.endpoint.Ensure(ctx); err != nil {
		return err
	}
	return s.Recover(ctx)
}

func (s *Session) deleteContainers(ctx context.Context) error {
	containers, err := s.client.Containers(ctx, fmt.Sprintf("labels.%q==%s", sessionLabel, s.id))
	for _, container := range containers {
		// runsc cannot kill a sandbox that has exited, so the plain deletion comes first.
		if task, taskErr := container.Task(ctx, nil); taskErr == nil {
			if _, taskErr = task.Delete(ctx); taskErr != nil {
				_, _ = task.Delete(ctx, containerd.WithProcessKill)
			}
		}
		err = errors.Join(err, deleteContainer(ctx, container))
	}
	return err
}

func deleteContainer(ctx context.Context, container containerd.Container) error {
	if err := container.Delete(ctx, containerd.WithSnapshotCleanup); err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("delete container %s: %w", container.ID(), err)
	}
	return nil
}
