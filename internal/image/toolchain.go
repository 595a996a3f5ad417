package image

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	continuity "github.com/containerd/continuity/fs"

	"github.com/kbench-dev/kbench/internal/fault"
)

// Lookup returns the first of the programs that a task's PATH has, or "". Earlier
// directories win over earlier patterns, so a toolchain wins over the system.
func (h *View) Lookup(patterns ...string) string {
	for _, dir := range h.Path() {
		if names, indexed := h.programs[dir]; indexed {
			if name := firstMatch(patterns, names); name != "" {
				return filepath.Join(dir, name)
			}
			continue
		}
		entries, _ := os.ReadDir(dir) // a toolchain need not have bin/
		for _, pattern := range patterns {
			for _, entry := range entries {
				if matched, _ := filepath.Match(pattern, entry.Name()); !matched {
					continue
				}
				if path, err := exec.LookPath(filepath.Join(dir, entry.Name())); err == nil && h.sees(resolve(path)) {
					return path
				}
			}
		}
	}
	return ""
}

// CheckLinks refuses a toolchain's program that is a link to what tasks cannot see, as a
// virtual environment's python often is. Lookup would pass over it for the system's.
func (h *View) CheckLinks(name string) error {
	for _, toolchain := range h.toolchains {
		program := filepath.Join(toolchain, "bin", name)
		if info, _ := os.Lstat(program); info == nil || h.image != nil { // an image may have the target
			continue
		}
		for hop, hops := program, 0; hops < 40; hops++ {
			if !h.sees(hop) && !slices.ContainsFunc(systemPaths, func(dir string) bool { return within(hop, dir) }) {
				return fault.Usage(fmt.Sprintf("add its installation too: --toolchain %s --toolchain %s", toolchain, filepath.Dir(filepath.Dir(hop))),
					"%s is a link to %s, which tasks cannot see", program, hop)
			}
			next, _ := os.Readlink(hop)
			if next == "" { // no link
				break
			}
			if !filepath.IsAbs(next) {
				next = filepath.Join(resolve(filepath.Dir(hop)), next)
			}
			hop = next
		}
		break
	}
	return nil
}

func firstMatch(patterns, names []string) string {
	for _, pattern := range patterns {
		for _, name := range names {
			if matched, _ := filepath.Match(pattern, name); matched {
				return name
			}
		}
	}
	return ""
}

// index notes the programs in dirs, following links as a task with that root would.
func (h *View) index(root string, dirs ...string) {
	h.programs = map[string][]string{}
	for _, dir := range dirs {
		if h.image != nil && h.sees(dir) {
			continue // a toolchain covers it
		}
		var entries []os.DirEntry
		if source, err := continuity.RootPath(root, dir); err == nil {
			entries, _ = os.ReadDir(source) // PATH may name what is absent
		}
		h.programs[dir] = nil
		for _, entry := range entries {
			path, err := continuity.RootPath(root, filepath.Join(dir, entry.Name()))
			if inside := strings.TrimPrefix(path, root); h.sees(inside) {
				path = inside // in a toolchain, which may not be mounted there yet
			}
			if info, absent := os.Stat(path); err == nil && absent == nil && info.Mode().IsRegular() && info.Mode()&0o001 != 0 {
				h.programs[dir] = append(h.programs[dir], entry.Name())
			}
		}
	}
}

// Index prepares Lookup for the view of an image. It comes after any SetUp.
func (h *View) Index(ctx context.Context) error {
	if h.image == nil {
		return nil
	}
	return h.image.visit(ctx, func(root string) { h.index(root, append(h.image.path(), "/bin")...) })
}

// HasShell reports whether tasks have /bin/sh.
func (h *View) HasShell() bool { return h.image == nil || slices.Contains(h.programs["/bin"], "sh") }

// packageRecords change whenever a package manager changes /usr.
var packageRecords = []string{
	"/var/lib/dpkg/status", "/var/lib/rpm/rpmdb.sqlite", "/var/lib/rpm/Packages", "/var/lib/pacman/local", "/lib/apk/db/installed",
}

// Fingerprint changes when the compilers, headers or libraries in the view do. It
// goes by the image's digest, by sizes and times, and by which run of the setup made
// its result. It runs nothing.
func (h *View) Fingerprint() string {
	if h.setup == "" {
		return h.digest()
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(h.digest()+h.setup)))
}

func (h *View) measure() string {
	digest := sha256.New()
	records := slices.Concat(packageRecords, []string{"/usr/include"}, systemSettings)
	trees := []string{"/usr/local/bin", "/usr/local/include", "/usr/local/lib"}
	if h.image != nil {
		records, trees = nil, nil
		_, _ = fmt.Fprintln(digest, h.image.Digest)
	}
	for _, path := range records {
		if info, err := os.Stat(path); err == nil {
			describe(digest, path, info)
		}
	}
	for _, root := range slices.Concat(h.toolchains, trees) {
		_, _ = fmt.Fprintln(digest, root)
		_ = filepath.WalkDir(resolve(root), func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return nil //nolint:nilerr // what cannot be read here, no task can use
			}
			if entry.IsDir() && slices.Contains([]string{"__pycache__", ".git", "pkgs"}, entry.Name()) {
				return filepath.SkipDir
			}
			if info, err := entry.Info(); err == nil && !entry.IsDir() {
				describe(digest, path, info)
			}
			// Each Python package has a versioned folder there, so the names are enough.
			if parent := filepath.Base(filepath.Dir(path)); entry.IsDir() && slices.Contains([]string{"site-packages", "dist-packages", "node_modules"}, parent) {
				_, _ = fmt.Fprintln(digest, path)
				return filepath.SkipDir
			}
			return nil
		})
	}
	return hex.EncodeToString(digest.Sum(nil))
}

func describe(w io.Writer, path string, info fs.FileInfo) {
	_, _ = fmt.Fprintln(w, path, info.Size(), info.ModTime().UnixNano())
}
