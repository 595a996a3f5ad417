package image

import (
	"context"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/errdefs"

	"github.com/kbench-dev/kbench/internal/flock"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// Paths in the verifier's image.
const (
	VerifierBinary = "/kbench"
	VerifierSocket = "/verifier.sock"
)

const (
	verifierName = ownNames + "verifier:"
	// One layer needs no overlay, and this snapshotter works on every file system.
	verifierSnapshotter = "native"
	verifiersKept       = 3 // images of other builds of kbench, which may be running too
)

// Verifier returns the root of the verifier task, named by its image's digest. The
// image is made on first use, from the running binary and the libraries it loaded.
func Verifier(ctx context.Context, session *sandbox.Session) (sandbox.Root, error) {
	contents, err := verifierContents()
	if err != nil {
		return sandbox.Root{}, err
	}
	lock, err := flock.Open(ctx, filepath.Join(session.Dirs().Run, "verifier.lock"), flock.Exclusive)
	if err != nil {
		return sandbox.Root{}, err
	}
	defer lock.Close()
	image, err := ensure(ctx, session.Client(), contents)
	if err != nil {
		return sandbox.Root{}, fmt.Errorf("assemble the verifier's image: %w", err)
	}
	return sandbox.Root{Name: image.Target().Digest.String(), Image: image, Snapshotter: verifierSnapshotter, Env: []string{"LD_LIBRARY_PATH=/lib"}}, nil
}

func verifierContents() (layer, error) {
	const self = "/proc/self/exe"
	contents := layer{VerifierBinary: self, VerifierSocket: os.DevNull, "/dev/": "", "/proc/": "", "/sys/": "", problem.DriverDir + "/": ""}
	binary, err := elf.Open(self)
	if err != nil {
		return nil, err
	}
	defer binary.Close()
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_INTERP {
			loader, err := io.ReadAll(segment.Open())
			if err != nil {
				return nil, err
			}
			path := strings.TrimRight(string(loader), "\x00")
			contents[path] = path
		}
	}
	needed, err := binary.ImportedLibraries()
	if err != nil {
		return nil, err
	}
	loaded, err := loadedLibraries()
	for ; len(needed) > 0 && err == nil; needed = needed[1:] {
		if library, ok := loaded[needed[0]]; ok && contents["/lib/"+needed[0]] == "" {
			contents["/lib/"+needed[0]] = library.path
			needed = append(needed, library.needs...)
		}
	}
	if libc, ok := loaded["libc.so.6"]; ok {
		for _, name := range driverNeeds {
			beside := filepath.Join(filepath.Dir(libc.path), name)
			if _, err := os.Stat(beside); err == nil {
				contents["/lib/"+name] = beside
			}
		}
	}
	return contents, err
}

// driverNeeds lists the system's libraries that a GPU's driver loads, and kbench itself may not.
var driverNeeds = []string{"libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libgcc_s.so.1"}

type library struct {
	path  string
	needs []string
}

// loadedLibraries returns this process's shared libraries by soname.
func loadedLibraries() (map[string]library, error) {
	maps, err := os.ReadFile("/proc/self/maps")
	libraries := map[string]library{}
	for line := range strings.Lines(string(maps)) {
		start := strings.IndexByte(line, '/')
		if start < 0 || !strings.Contains(line, " r-xp ") || !strings.Contains(line, ".so") {
			continue
		}
		path := strings.TrimSpace(line[start:])
		if f, err := elf.Open(path); err == nil {
			needs, _ := f.ImportedLibraries()
			if names, _ := f.DynString(elf.DT_SONAME); len(names) == 1 {
				libraries[names[0]] = library{path, needs}
			}
			_ = f.Close()
		}
	}
	return libraries, err
}

// ensure names the image after the identity of its files, which costs no reading.
func ensure(ctx context.Context, client *containerd.Client, contents layer) (containerd.Image, error) {
	identity := sha256.New()
	for _, name := range contents.names() {
		if info, err := os.Stat(contents[name]); err == nil && info.Mode().IsRegular() {
			stat := info.Sys().(*syscall.Stat_t)
			_, _ = fmt.Fprintln(identity, name, stat.Dev, stat.Ino, stat.Size, stat.Ctim)
		}
	}
	name := fmt.Sprintf("%s%.12x", verifierName, identity.Sum(nil))
	image, err := client.GetImage(ctx, name)
	if err == nil {
		if unpacked, err := image.IsUnpacked(ctx, verifierSnapshotter); unpacked || err != nil {
			return image, err
		}
	} else if !errdefs.IsNotFound(err) {
		return nil, err
	}

	ctx, release, err := client.WithLease(ctx, leases.WithRandomID(), leases.WithExpiration(time.Hour))
	if err != nil {
		return nil, err
	}
	defer func() { _ = release(context.WithoutCancel(ctx)) }()
	manifest, err := contents.store(ctx, client.ContentStore())
	if err != nil {
		return nil, err
	}
	prune(ctx, client.ImageService())
	record := images.Image{Name: name, Target: manifest}
	if _, err := client.ImageService().Create(ctx, record); err != nil && !errdefs.IsAlreadyExists(err) {
		return nil, err
	}
	image = containerd.NewImage(client, record)
	return image, image.Unpack(ctx, verifierSnapshotter)
}

// prune is best effort. A running verifier's snapshot outlives its image.
func prune(ctx context.Context, store images.Store) {
	old, _ := store.List(ctx, fmt.Sprintf("name~=%q", "^"+verifierName))
	slices.SortFunc(old, func(a, b images.Image) int { return b.CreatedAt.Compare(a.CreatedAt) })
	for _, image := range old[min(len(old), verifiersKept):] {
		_ = store.Delete(ctx, image.Name)
	}
}
