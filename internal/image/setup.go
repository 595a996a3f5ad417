package image

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/containerd/containerd/v2/core/images"
	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/flock"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// Prefix is where a setup installs in the view of the host.
const Prefix = "/opt/kbench"

// setupNames starts the name of a setup's result, as the user sees it.
const setupNames = "setup:"

// Draft is the result of a setup while it is being made.
type Draft struct {
	// Open makes a task of the view write to the draft.
	Open func(*sandbox.TaskSpec)
	// Size returns the bytes that have been added, as far as they can be counted.
	Size func() int64
}

// Setup is one way to change a view.
type Setup struct {
	Inputs string // all that decides the result, besides the view
	Source string // for the user to know it by
	Run    func(Draft) error
}

// SetUp adds the result of a setup to the view, and runs it unless that is stored.
// Nothing is stored unless Run returns nil.
func (s *Store) SetUp(ctx context.Context, view *View, setup Setup) error {
	key := fmt.Sprintf("%.16x", sha256.Sum256([]byte(view.digest()+setup.Inputs)))
	ctx, held, err := s.lock(ctx, setupNames+key, "running the setup of "+setup.Source)
	if err != nil {
		return err
	}
	defer held.Release()
	if view.image != nil {
		return s.setUpImage(ctx, view, key, setup)
	}
	return s.setUpHost(ctx, view, key, setup)
}

// setUpImage stores the result as a snapshot, which a record of the base image refers to.
func (s *Store) setUpImage(ctx context.Context, view *View, key string, setup Setup) error {
	base, name := view.image, ownNames+setupNames+key
	label := snapshotReference + base.snapshotter
	record, _ := s.client.ImageService().Get(ctx, name) // if it is not there, it has no labels
	result := record.Labels[label]
	if result == "" || !s.keep(ctx, base.snapshotter, result) {
		result = s.session.NewID(policy.Setup)
		if err := s.draftSnapshot(ctx, base, result, setup); err != nil {
			return err
		}
		labels := map[string]string{label: result, sourceLabel: setup.Source}
		if _, err := s.put(ctx, images.Image{Name: name, Target: base.record.Target, Labels: labels}); err != nil {
			return fmt.Errorf("store the setup's result: %w", err)
		}
	}
	base.snapshot, view.setup = result, result
	return nil
}

func (s *Store) draftSnapshot(ctx context.Context, base *Image, result string, setup Setup) error {
	snapshots, draft := s.client.SnapshotService(base.snapshotter), result+"-draft"
	mounts, err := snapshots.Prepare(ctx, draft, base.snapshot)
	if err != nil {
		return fmt.Errorf("make a snapshot for the setup: %w", err)
	}
	size := func() int64 {
		usage, _ := snapshots.Usage(ctx, draft) // it fails if a file goes while it counts
		return usage.Size
	}
	before := size() // the native snapshotter starts with a copy
	err = s.withMounted(mounts, func(root string) error {
		err := setup.Run(Draft{
			Open: func(task *sandbox.TaskSpec) { task.Root.Parent, task.Root.Dir, task.Root.Writable = "", root, true },
			Size: func() int64 { return size() - before },
		})
		if err != nil {
			return err
		}
		return flush(root)
	})
	if err != nil {
		return err
	}
	return snapshots.Commit(ctx, result, draft)
}

// flush puts a result on disk before anything says that it is whole.
func flush(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Syncfs(int(f.Fd()))
}

// A stored setup of the host is a folder with these in it.
const (
	treeDir   = "tree"
	aboutFile = "about.json"
)

type about struct {
	ID, Source string
	Size       int64
}

func readAbout(dir string) (a about, err error) {
	text, err := os.ReadFile(filepath.Join(dir, aboutFile))
	if err == nil {
		err = json.Unmarshal(text, &a)
	}
	return a, err
}

func (s *Store) setupsDir() string { return filepath.Join(s.session.Dirs().Data, "setups") }

func (s *Store) setUpHost(ctx context.Context, view *View, key string, setup Setup) error {
	if slices.ContainsFunc(view.binds, func(b bind) bool { return within(b.target, Prefix) || within(Prefix, b.target) }) {
		return fault.Usage("move the toolchain, or drop `setup`", "a toolchain covers %s, where the setup installs", Prefix)
	}
	view.prefix = true
	dir := filepath.Join(s.setupsDir(), key)
	result, err := readAbout(dir)
	if err != nil {
		if result, err = s.draftFolder(dir, setup); err != nil {
			return err
		}
	}
	if view.inUse, err = os.Open(dir); err != nil {
		return err
	}
	if err := flock.Wait(ctx, view.inUse, flock.Shared); err != nil {
		return err
	}
	if err := (bind{filepath.Join(dir, treeDir), Prefix}).mountInto(view.dir); err != nil {
		return err
	}
	view.setup = result.ID
	view.index(view.dir, Prefix+"/bin")
	return nil
}

func (s *Store) draftFolder(dir string, setup Setup) (result about, err error) {
	draft, err := s.session.NewScratch()
	if err != nil {
		return result, err
	}
	tree := filepath.Join(draft, treeDir)
	if err := files.Mkdir(filepath.Join(tree, "bin"), policy.Setup.UID()); err != nil {
		return result, err
	}
	err = setup.Run(Draft{
		Open: func(task *sandbox.TaskSpec) { task.Mounts = append(task.Mounts, sandbox.Writable(tree, Prefix)) },
		Size: func() int64 { return diskUsage(tree) },
	})
	if err != nil {
		return result, err
	}
	result = about{rand.Text(), setup.Source, diskUsage(tree)}
	text, _ := json.Marshal(result) // it cannot fail
	err = errors.Join(publish(tree), os.WriteFile(filepath.Join(draft, aboutFile), text, 0o600), flush(draft),
		os.MkdirAll(s.setupsDir(), 0o700), os.RemoveAll(dir))
	if err == nil {
		err = os.Rename(draft, dir)
	}
	if err != nil {
		return result, fault.Host("check that its disk has room", "cannot store the setup's result in %q: %w", s.setupsDir(), err)
	}
	return result, nil
}

// publish lets every role read a tree that no task is using. It drops FIFOs and
// sockets, through which tasks could talk even on a read-only mount.
func publish(tree string) error {
	return filepath.WalkDir(tree, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		info, err := entry.Info()
		switch {
		case err != nil:
			return err
		case info.IsDir() || info.Mode().IsRegular() && info.Mode()&0o111 != 0:
			return os.Chmod(path, 0o755)
		case info.Mode().IsRegular():
			return os.Chmod(path, 0o644)
		}
		return os.Remove(path)
	})
}

// diskUsage reads only sizes, since a task may be changing the tree. Each entry counts for at least a block.
func diskUsage(tree string) (total int64) {
	root, err := os.OpenRoot(tree)
	if err != nil {
		return 0
	}
	defer func() { _ = root.Close() }()
	_ = fs.WalkDir(dirsOnly{root}, ".", func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil {
			if info, err := entry.Info(); err == nil {
				stat := info.Sys().(*syscall.Stat_t)
				total += max(4096, stat.Blocks*512/max(1, int64(stat.Nlink)))
			}
		}
		return nil
	})
	return total
}

// dirsOnly cannot be made to wait on a FIFO that took a folder's place.
type dirsOnly struct{ root *os.Root }

func (d dirsOnly) Open(name string) (fs.File, error) {
	return d.root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
}
