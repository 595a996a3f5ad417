package intake

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
)

// Bounds on a request's files, and again on its candidate's. A candidate over its own limits gets a verdict, so these are higher.
const (
	MaxFiles = 4096 // with their folders
	MaxBytes = 256 << 20

	maxNameBytes = 3072 // leaves room for the server's folder in Linux's 4096
	maxPartBytes = 255
	maxDepth     = 64
)

// checkFiles accepts only names that are written in one way, so that none can escape, and no two can meet.
func checkFiles(what string, sent api.Files) (files.Set, error) {
	set, dirs := files.Set{}, map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(sent)) {
		if err := checkName(name); err != nil {
			return nil, fault.Usage("use a relative name such as src/kernel.c", "%s: the name %.200q %w", what, name, err)
		}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if _, isFile := sent[dir]; isFile {
				return nil, fault.Usage("rename one of them", "%s: %.200q is both a file and the folder of %.200q", what, dir, name)
			}
			dirs[dir] = true
		}
		if len(sent)+len(dirs) > MaxFiles {
			return nil, fault.Usage("send only what the spec needs; a library's headers belong in one of the server's toolchains",
				"%s: more files and folders than the limit of %d", what, MaxFiles)
		}
		set[name] = files.File(sent[name])
	}
	return set, checkSize(what, set)
}

func checkName(name string) error {
	parts := strings.Split(name, "/")
	switch {
	case len(name) > maxNameBytes:
		return fmt.Errorf("is longer than the limit of %d bytes", maxNameBytes)
	case strings.ContainsRune(name, 0):
		return errors.New("holds a NUL character")
	case name == "." || !fs.ValidPath(strings.ToValidUTF8(name, "?")):
		return errors.New(`is absolute, or has a part that is empty, "." or ".."`)
	case len(parts) > maxDepth:
		return fmt.Errorf("nests deeper than the limit of %d", maxDepth)
	case slices.ContainsFunc(parts, func(part string) bool { return len(part) > maxPartBytes }):
		return fmt.Errorf("has a part longer than the limit of %d bytes", maxPartBytes)
	}
	return nil
}

func checkSize(what string, set files.Set) error {
	if sizeOf(set) > MaxBytes {
		return fault.Usage("keep large data in one of the server's toolchains", "%s: larger than the limit of %d MiB", what, MaxBytes>>20)
	}
	return nil
}

func sizeOf(set files.Set) (bytes int64) {
	for _, file := range set {
		bytes += int64(len(file.Data))
	}
	return bytes
}

// folders puts requests' files on disk. They hold no links, so a path that is written as inside one is inside it.
type folders struct {
	newScratch func(context.Context) (string, error)

	mu  sync.Mutex
	dir string // "" until it is needed
}

func (f *folders) top(ctx context.Context) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dir != "" {
		return f.dir, nil
	}
	dir, err := f.newScratch(ctx)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir) // as references' paths are, in messages
	}
	if err != nil {
		// It has seen nothing of any request, so even a bad flag is the host's fault.
		return "", fault.Host(fault.Hint(err), "%s", err.Error())
	}
	f.dir = dir
	return dir, nil
}

// write makes a new folder, which the caller must remove even after an error. Its name
// cannot be guessed, so no text of a caller's is ever taken for it.
func (f *folders) write(ctx context.Context, set files.Set) (dir string, err error) {
	top, err := f.top(ctx)
	if err != nil {
		return "", err
	}
	dir = filepath.Join(top, rand.Text()[:12])
	if err := set.Write(dir, os.Geteuid()); err != nil {
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			err = failed.Err
		}
		return dir, fault.Host("the server's owner must free some disk", "cannot store the request's files: %w", err)
	}
	return dir, nil
}

func (f *folders) close() {
	if f.dir != "" {
		_ = os.RemoveAll(f.dir) // the end of the service tries again
	}
}
