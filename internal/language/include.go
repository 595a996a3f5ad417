package language

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
)

// Bounds on the headers that one spec includes. They admit CUTLASS, Eigen or Boost.
const (
	maxHeaderBytes = 512 << 20
	maxHeaders     = 1 << 16
)

// Headers of C++ libraries often have no extension.
var headerExtensions = []string{".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tcc", ".tpp", ".def", ""}

// identities recognises files whatever path leads to them.
type identities []os.FileInfo

func statAll(paths []string) (all identities) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			all = append(all, info)
		}
	}
	return all
}

func (all identities) has(info os.FileInfo) bool {
	return slices.ContainsFunc(all, func(other os.FileInfo) bool { return os.SameFile(other, info) })
}

// readHeaders copies only headers, so that `include: [.]` gives away no source.
func readHeaders(dir string, deep bool, private []string) (files.Set, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	hidden := statAll(private)
	reader := files.Reader{MaxBytes: maxHeaderBytes, MaxEntries: maxHeaders, Skip: func(name string, isDir bool) bool {
		info, err := os.Lstat(filepath.Join(dir, name))
		switch {
		case err != nil, strings.HasPrefix(path.Base(name), "."), hidden.has(info):
			return true
		case isDir:
			return !deep
		case path.Ext(name) == "":
			return !info.Mode().IsRegular() || !deep || info.Mode()&0o111 != 0
		}
		return !info.Mode().IsRegular() || !slices.Contains(headerExtensions, path.Ext(name))
	}}
	return reader.Tree(dir)
}

func readIncludes(paths, private []string) (files.Set, error) {
	support := files.Set{}
	for i, include := range paths {
		headers := files.Set{}
		info, err := os.Stat(include)
		if err == nil && info.IsDir() {
			headers, err = readHeaders(include, true, private)
		} else if real, linkErr := filepath.EvalSymlinks(include); linkErr == nil {
			headers[filepath.Base(include)], err = (&files.Reader{MaxBytes: maxHeaderBytes}).File(real)
		}
		if err != nil {
			return nil, fault.Usage("name a folder that holds just the headers", "build.include %q: %w", include, err)
		}
		for name, file := range headers {
			support[fmt.Sprintf("include%d/%s", i, name)] = file
		}
	}
	return support, nil
}
