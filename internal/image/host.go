// Package image provides the root file systems of tasks: the view that builds
// and workers use, of the host or of a stored image, and the verifier's image.
package image

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// systemPaths is all that a task sees of the host, apart from toolchains.
var systemPaths = slices.Concat([]string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}, systemSettings)

// systemSettings are the parts of /etc without which the compilers in /usr do not work. They are
// named one by one: /usr also links to files that hold secrets, such as Maven's and /etc/environment.
var systemSettings = slices.Concat(
	[]string{"/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/nvcc.profile", "/etc/java"},
	matching("/etc/java-*"))

func matching(pattern string) []string {
	paths, _ := filepath.Glob(pattern) // the pattern is well formed
	return paths
}

var systemBins = []string{"/usr/local/bin", "/usr/bin", "/bin"}

type bind struct{ source, target string }

// late reports whether the target lies in a mount of the task's own, so that only its runtime can mount it.
func (b bind) late() bool { return within(b.target, "/tmp") || within(b.target, "/dev") }

// mountInto makes the bind part of the root itself, which gVisor caches, instead
// of a mount that it asks the host about on every lookup.
func (b bind) mountInto(root string) error {
	target := filepath.Join(root, b.target)
	err := sandbox.MakeMountPoint(target, sandbox.ReadOnly(b.source, b.target))
	for _, flags := range []uintptr{unix.MS_BIND, unix.MS_PRIVATE, unix.MS_BIND | unix.MS_REMOUNT | unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV} {
		if err == nil {
			err = unix.Mount(b.source, target, "", flags, "")
		}
	}
	if err != nil {
		return fmt.Errorf("mount %q read-only: %w", b.source, err)
	}
	return nil
}

// View is what a task sees: an image, or an empty root with the host's compilers and
// libraries mounted read-only; then the toolchains, and the result of a setup. It
// lasts as long as the session. After SetUp, it is safe for concurrent use.
type View struct {
	dir, empty string
	binds      []bind
	toolchains []string
	digest     func() string // of the above

	image    *Image              // nil for the host
	programs map[string][]string // by directory on PATH, for those that are not the host's
	prefix   bool                // Prefix is in the view
	setup    string              // names one result of a setup
	inUse    *os.File            // keeps that result from being removed
}

func newView(session *sandbox.Session) (*View, error) {
	dir, err := session.NewDir(files.Set{"empty": {}})
	h := &View{dir: filepath.Join(dir, "root"), empty: filepath.Join(dir, "empty")}
	h.digest = sync.OnceValue(h.measure)
	return h, err
}

// NewView shows an image, with the toolchains mounted in it.
func NewView(session *sandbox.Session, image *Image, toolchains []string) (*View, error) {
	h, err := newView(session)
	h.image = image
	for _, path := range toolchains {
		if err == nil {
			err = h.addToolchain(path)
		}
	}
	return h, err
}

// NewHost shows the host.
func NewHost(session *sandbox.Session, toolchains []string) (*View, error) {
	h, err := newView(session)
	if err != nil {
		return nil, err
	}
	if err := files.Mkdir(filepath.Join(h.dir, "etc"), 0); err != nil {
		return nil, err
	}
	for _, path := range systemPaths {
		source, err := filepath.EvalSymlinks(path)
		switch {
		case err != nil: // this host has none
		case source != path && within(source, "/usr"):
			err = os.Symlink(source, filepath.Join(h.dir, path))
		default:
			err = h.share(source, path)
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
	}
	for _, path := range toolchains {
		if err := h.addToolchain(path); err != nil {
			return nil, err
		}
	}
	for _, b := range h.binds {
		if !b.late() {
			if err := b.mountInto(h.dir); err != nil {
				return nil, err
			}
		}
	}
	return h, nil
}

// CheckToolchain refuses a folder that tasks cannot, or must not, be given.
func CheckToolchain(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return fault.Usage("name a folder that has bin/ in it", "the toolchain %q is not a directory", path)
	}
	source := resolve(path)
	if slices.Contains([]string{"/", "/tmp", "/etc", "/run", "/var", problem.WorkDir, problem.OutDir}, source) ||
		slices.ContainsFunc([]string{"/proc", "/sys", "/kbench"}, func(dir string) bool { return within(source, dir) }) || source == "/dev" {
		return fault.Usage("name the folder of one installation", "%q cannot be a toolchain: it would replace or expose part of the system", path)
	}
	if info.Mode()&0o005 != 0o005 {
		return fault.Usage("run `chmod -R o+rX` on it", "tasks run as their own users, which cannot read the toolchain %q", path)
	}
	return nil
}

func (h *View) addToolchain(path string) error {
	target, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	h.toolchains = append(h.toolchains, target)
	// Its programs may know it by either name.
	source := resolve(target)
	if err := h.share(source, source); err != nil || h.sees(target) {
		return err
	}
	return h.share(source, target)
}

// share adds source, and each mount under it as a read-only mount of its own.
func (h *View) share(source, target string) error {
	if h.sees(target) {
		return nil
	}
	h.binds = append(h.binds, bind{source, target})
	nested, err := mountinfo.GetMounts(mountinfo.PrefixFilter(source))
	for _, m := range nested {
		if m.Mountpoint != source {
			h.binds = append(h.binds, bind{m.Mountpoint, target + strings.TrimPrefix(m.Mountpoint, source)})
		}
	}
	return err
}

func (h *View) sees(path string) bool {
	return slices.ContainsFunc(h.binds, func(b bind) bool { return within(path, b.target) })
}

// Path returns the directories on a task's PATH.
func (h *View) Path() []string {
	var dirs []string
	if h.prefix {
		dirs = append(dirs, Prefix+"/bin")
	}
	for _, toolchain := range h.toolchains {
		dirs = append(dirs, filepath.Join(toolchain, "bin"))
	}
	if h.image != nil {
		return append(dirs, h.image.path()...)
	}
	return append(dirs, systemBins...)
}

// Name returns the image's digest, or "host".
func (h *View) Name() string {
	if h.image != nil {
		return h.image.Digest
	}
	return problem.HostImage
}

// Close lets the result of the setup be removed.
func (h *View) Close() { _ = h.inUse.Close() }

// Root returns the view with each of the private paths masked, wherever it would show.
func (h *View) Root(private []string) (sandbox.Root, error) {
	root := sandbox.Root{Name: h.Name(), Dir: h.dir, Env: []string{"LANG=C.UTF-8"}}
	if h.image != nil {
		root = h.image.Root()
	}
	root.Env = append(root.Env, "PATH="+strings.Join(h.Path(), ":"))
	for _, b := range h.binds {
		if b.late() || h.image != nil {
			root.Mounts = append(root.Mounts, sandbox.ReadOnly(b.source, b.target))
		}
	}
	for _, mask := range h.masks(private) {
		cover := h.empty
		if info, err := os.Stat(mask.source); err != nil {
			continue
		} else if info.IsDir() {
			cover = fmt.Sprintf("%s.%x", h.empty, sha256.Sum256([]byte(mask.target)))
			if err := files.Mkdir(cover, 0); err != nil {
				return root, err
			}
			// A toolchain may live inside the spec's folder.
			for _, toolchain := range h.toolchains {
				if !within(toolchain, mask.target) {
					continue
				}
				if err := files.Mkdir(cover+strings.TrimPrefix(toolchain, mask.target), 0); err != nil {
					return root, err
				}
				root.Mounts = append(root.Mounts, sandbox.ReadOnly(resolve(toolchain), toolchain))
			}
		}
		root.Mounts = append(root.Mounts, sandbox.ReadOnly(cover, mask.target))
	}
	return root, nil
}

// masks returns where the private paths appear in the view, outermost only. A
// folder that the compilers live in is not masked; the private files in it are.
func (h *View) masks(private []string) []bind {
	var masks []bind
	for _, path := range private {
		source := resolve(path)
		needed := slices.ContainsFunc(slices.Concat(h.Path(), []string{"/usr/lib", "/usr/include"}),
			func(dir string) bool { return dir == source || filepath.Dir(resolve(dir)) == source })
		for _, b := range h.binds {
			if !needed && within(source, b.source) {
				masks = append(masks, bind{source, b.target + strings.TrimPrefix(source, b.source)})
			}
		}
	}
	slices.SortFunc(masks, func(a, b bind) int { return len(a.target) - len(b.target) })
	var outermost []bind
	for _, mask := range masks {
		covered := slices.ContainsFunc(outermost, func(outer bind) bool {
			return within(mask.target, outer.target) && !slices.ContainsFunc(h.toolchains, func(toolchain string) bool {
				return within(toolchain, outer.target) && within(mask.target, toolchain)
			})
		})
		if !covered {
			outermost = append(outermost, mask)
		}
	}
	return outermost
}

// resolve returns the absolute path with no links in it, as far as it exists.
func resolve(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return path
}

func within(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }
