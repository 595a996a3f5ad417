package image

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// Lookup returns the first of the programs that a task's PATH has, or "". Earlier
// directories win over earlier patterns, so a toolchain wins over the system.
func (h *Host) Lookup(patterns ...string) string {
	for _, dir := range h.Path() {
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

// packageRecords change whenever a package manager changes /usr.
var packageRecords = []string{
	"/var/lib/dpkg/status", "/var/lib/rpm/rpmdb.sqlite", "/var/lib/rpm/Packages", "/var/lib/pacman/local", "/lib/apk/db/installed",
}

// Fingerprint changes when the compilers, headers or libraries in the view do. It
// goes by sizes and times, and runs nothing.
func (h *Host) Fingerprint() string {
	digest := sha256.New()
	for _, path := range slices.Concat(packageRecords, []string{"/usr/include", "/etc/alternatives", "/etc/ld.so.cache"}) {
		if info, err := os.Stat(path); err == nil {
			describe(digest, path, info)
		}
	}
	for _, root := range slices.Concat(h.toolchains, []string{"/usr/local/bin", "/usr/local/include", "/usr/local/lib"}) {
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
