package draft

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Folder is a suite's folder. No name that is read through it can lead outside, whether by
// "..", an absolute path or a link. Links that stay inside are followed.
type Folder string

// Read returns a regular file of at most limit bytes. A missing one gives fs.ErrNotExist.
func (f Folder) Read(name string, limit int64) ([]byte, error) {
	file, size, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if size > limit {
		return nil, fmt.Errorf("%q is larger than the limit of %d MiB", name, limit>>20)
	}
	return io.ReadAll(io.LimitReader(file, limit))
}

// Open opens a regular file, which the caller closes. A missing one gives fs.ErrNotExist.
func (f Folder) Open(name string) (file *os.File, size int64, err error) {
	if !filepath.IsLocal(name) {
		return nil, 0, fmt.Errorf("%q is not a relative path inside the folder %q", name, string(f))
	}
	root, err := os.OpenRoot(string(f))
	if err != nil {
		return nil, 0, err
	}
	defer root.Close() //nolint:errcheck // nothing was written
	// Looking first keeps a device from being opened, and O_NONBLOCK keeps a FIFO that is swapped in from hanging the open.
	info, err := root.Stat(name)
	if err == nil && !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%q is not a regular file", name)
	}
	if err == nil {
		file, err = root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		if _, isSystemError := errors.AsType[syscall.Errno](err); !isSystemError {
			return nil, 0, fmt.Errorf("%q leads outside the folder %q through a link", name, string(f))
		}
		return nil, 0, fmt.Errorf("cannot read %q in %q: %w", name, string(f), failed.Err)
	}
	if err != nil {
		return nil, 0, err
	}
	return file, info.Size(), nil
}

// Holds reports whether path is the folder or is written as lying under it. It follows no link.
func (f Folder) Holds(path string) bool {
	_, ok := f.NameOf(path)
	return ok
}

// NameOf returns the name in the folder of a path that it holds.
func (f Folder) NameOf(path string) (name string, ok bool) {
	dir, dirErr := filepath.Abs(string(f))
	path, pathErr := filepath.Abs(path)
	name, err := filepath.Rel(dir, path)
	return name, errors.Join(dirErr, pathErr, err) == nil && filepath.IsLocal(name)
}
