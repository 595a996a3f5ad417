package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	"github.com/opencontainers/image-spec/identity"
	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// ownNames starts the names of the images that kbench makes, under a domain that cannot exist.
const ownNames = "kbench.invalid/"

// The snapshotters, in order of preference.
const (
	overlayfs = "overlayfs"
	native    = "native"
)

// Store is the images in a session's containerd, and the results of setups. Any
// number of processes may use it at once.
type Store struct {
	session      *sandbox.Session
	client       *containerd.Client
	status, note func(format string, args ...any)
}

// NewStore tells status what it is busy with, and note what the user should know.
func NewStore(session *sandbox.Session, status, note func(format string, args ...any)) *Store {
	return &Store{session, session.Client(), status, note}
}

// Image is an unpacked image. It stays usable until the session ends, even if it is removed.
type Image struct {
	Name, Digest string

	store                 *Store
	record                images.Image
	env                   []string
	snapshotter, snapshot string
}

// Root returns the image as it is, with its own environment.
func (i *Image) Root() sandbox.Root {
	env := slices.Concat([]string{"LANG=C.UTF-8"}, i.env, []string{"PATH=" + strings.Join(i.path(), ":")})
	return sandbox.Root{Name: i.Digest, Parent: i.snapshot, Snapshotter: i.snapshotter, Env: env}
}

func (i *Image) path() []string {
	for _, entry := range slices.Backward(i.env) {
		if list, ok := strings.CutPrefix(entry, "PATH="); ok {
			return slices.DeleteFunc(filepath.SplitList(list), func(dir string) bool { return !filepath.IsAbs(dir) })
		}
	}
	return []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
}

// CheckName refuses what is neither a registry reference nor the absolute path of an archive.
func CheckName(name string) (err error) {
	if !filepath.IsAbs(name) {
		_, err = parseName(name)
	}
	return err
}

func parseName(name string) (reference.Named, error) {
	ref, err := reference.ParseDockerRef(name)
	if err == nil && strings.HasPrefix(ref.String(), ownNames) {
		err = errors.New("kbench keeps that domain for itself")
	}
	if err != nil {
		return nil, fault.Usage("write REGISTRY/NAME:TAG or REGISTRY/NAME@sha256:DIGEST in lower case, or ./FILE for an archive",
			"%q is not an image's name: %w", name, err)
	}
	return ref, nil
}

// Get returns an image by reference or by the absolute path of its archive. It
// asks no registry about one that is stored.
func (s *Store) Get(ctx context.Context, name string) (*Image, error) {
	if filepath.IsAbs(name) {
		return s.getArchive(ctx, name)
	}
	return s.getNamed(ctx, name, false)
}

// Pull asks the registry even if the image is stored, so a tag moves on.
func (s *Store) Pull(ctx context.Context, name string) (*Image, error) {
	return s.getNamed(ctx, name, true)
}

func (s *Store) getNamed(ctx context.Context, name string, refresh bool) (*Image, error) {
	ref, err := parseName(name)
	if err != nil {
		return nil, err
	}
	ctx, held, err := s.lock(ctx, ref.String(), "fetching "+name)
	if err != nil {
		return nil, err
	}
	defer held.Release()
	record, err := s.find(ctx, ref)
	if err == nil && !refresh {
		return s.unpack(ctx, record, name)
	}
	if err != nil && !errdefs.IsNotFound(err) {
		return nil, err
	}
	if record, err = s.pull(ctx, ref); err != nil {
		return nil, err
	}
	return s.adopt(ctx, record, name)
}

// find also knows a digest that was fetched under a tag, or came from an archive.
func (s *Store) find(ctx context.Context, ref reference.Named) (images.Image, error) {
	record, err := s.client.ImageService().Get(ctx, ref.String())
	if pinned, ok := ref.(reference.Digested); ok && errdefs.IsNotFound(err) {
		if same, _ := s.client.ImageService().List(ctx, "target.digest=="+pinned.Digest().String()); len(same) > 0 {
			return same[0], nil
		}
	}
	return record, err
}

// lock makes other processes wait to use name. What is stored under the context
// that it returns lasts as long as the session.
func (s *Store) lock(ctx context.Context, name, purpose string) (context.Context, *lease.Lease, error) {
	ctx, err := s.session.Hold(ctx)
	if err != nil {
		return nil, nil, err
	}
	queue := lease.Queue(filepath.Join(s.session.Dirs().Run, "images"))
	held, err := queue.Acquire(ctx, lease.Request{Resources: []string{name}, Exclusive: true, Purpose: purpose}, func(ahead []lease.Request) {
		s.status("waiting: process %d is %s", ahead[0].PID, ahead[0].Purpose)
	})
	return ctx, held, err
}

// put creates or replaces a record.
func (s *Store) put(ctx context.Context, record images.Image) (images.Image, error) {
	stored, err := s.client.ImageService().Create(ctx, record)
	if errdefs.IsAlreadyExists(err) {
		return s.client.ImageService().Update(ctx, record)
	}
	return stored, err
}

func (s *Store) unpack(ctx context.Context, record images.Image, name string) (*Image, error) {
	stored := containerd.NewImage(s.client, record)
	config, err := stored.Spec(ctx)
	switch {
	case err != nil && !isOtherPlatform(err):
		return nil, fault.Host("check that it is a container image; if it is stored, remove it with `kbench image rm`", "cannot read the image %q: %w", name, err)
	case err != nil || !platforms.Default().Match(config.Platform):
		return nil, otherPlatform(name)
	case len(config.RootFS.DiffIDs) == 0:
		return nil, fault.Usage("use one that has the programs to run", "the image %q has no files", name)
	}
	image := &Image{
		Name: name, Digest: record.Target.Digest.String(), store: s, record: record, snapshotter: overlayfs,
		env:      slices.DeleteFunc(config.Config.Env, func(entry string) bool { return strings.Index(entry, "=") < 1 }),
		snapshot: identity.ChainID(config.RootFS.DiffIDs).String(),
	}
	if !s.keep(ctx, overlayfs, image.snapshot) {
		if err := s.tryOverlay(ctx); err != nil {
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			image.snapshotter = native
			s.note("warning: overlayfs does not work under containerd's folder, so each task copies the whole image; " +
				"--state-dir on ext4 or xfs is much faster")
		}
		if !s.keep(ctx, image.snapshotter, image.snapshot) {
			s.status("unpacking %s", name)
		}
	}
	// Even where the layers are there already, this ties them to this image.
	if !s.tied(ctx, stored, image) {
		if err := stored.Unpack(ctx, image.snapshotter); err != nil {
			return nil, fault.Host("check that containerd's disk has room, and that the image is whole", "cannot unpack %q: %w", name, err)
		}
	}
	return image, s.session.HoldSnapshot(ctx, image.snapshotter, image.snapshot)
}

const snapshotReference = "containerd.io/gc.ref.snapshot."

// tied reports whether the image is unpacked, and keeps its snapshot from being collected.
func (s *Store) tied(ctx context.Context, stored containerd.Image, image *Image) bool {
	config, err := stored.Config(ctx)
	if err != nil {
		return false
	}
	info, err := s.client.ContentStore().Info(ctx, config.Digest)
	return err == nil && info.Labels[snapshotReference+image.snapshotter] == image.snapshot && s.keep(ctx, image.snapshotter, image.snapshot)
}

// keep holds a snapshot for the session, and reports whether it exists.
func (s *Store) keep(ctx context.Context, snapshotter, name string) bool {
	if s.session.HoldSnapshot(ctx, snapshotter, name) != nil {
		return false
	}
	_, err := s.client.SnapshotService(snapshotter).Stat(ctx, name)
	return err == nil
}

func isOtherPlatform(err error) bool { return strings.Contains(err.Error(), "no match for platform") }

func otherPlatform(name string) error {
	return fault.Usage("use one that was built for this machine", "the image %q is not for %s", name, platforms.Format(platforms.DefaultSpec()))
}

// tryOverlay mounts two empty layers. The snapshotter loads even where that fails, as on another overlay.
func (s *Store) tryOverlay(ctx context.Context) error {
	snapshots, lower := s.client.SnapshotService(overlayfs), s.session.NewID("probe")
	_, err := snapshots.Prepare(ctx, lower+"-new", "")
	if err == nil {
		err = snapshots.Commit(ctx, lower, lower+"-new")
	}
	if err != nil {
		return err
	}
	mounts, err := snapshots.Prepare(ctx, lower+"-upper", lower)
	if err != nil {
		return err
	}
	return s.withMounted(mounts, func(root string) error { return os.WriteFile(filepath.Join(root, "probe"), nil, 0o600) })
}

// withMounted mounts under the session's directory, which takes the mount with it after a crash.
func (s *Store) withMounted(mounts []mount.Mount, use func(root string) error) error {
	root, err := s.session.NewDir(nil)
	if err != nil {
		return err
	}
	if err := mount.All(mounts, root); err != nil {
		return fmt.Errorf("mount a snapshot: %w", err)
	}
	err = use(root)
	return errors.Join(err, mount.UnmountAll(root, unix.MNT_DETACH))
}

// visit shows the image's files, which are untrusted, on the host.
func (i *Image) visit(ctx context.Context, look func(root string)) error {
	ctx, err := i.store.session.Hold(ctx)
	if err != nil {
		return err
	}
	mounts, err := i.store.client.SnapshotService(i.snapshotter).View(ctx, i.store.session.NewID("view"), i.snapshot)
	if err != nil {
		return fmt.Errorf("look into the image %q: %w", i.Name, err)
	}
	return i.store.withMounted(mounts, func(root string) error {
		look(root)
		return nil
	})
}
