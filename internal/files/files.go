// Package files moves small untrusted trees in and out of memory. Reading never
// follows a link, never opens anything but regular files, and is bounded.
package files

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

const maxDepth = 32

// File is one regular file.
type File struct {
	Data       []byte
	Executable bool
}

// Set holds files by relative, slash-separated name.
type Set map[string]File

// Names returns the names in order.
func (s Set) Names() []string { return slices.Sorted(maps.Keys(s)) }

// Hash returns the SHA-256 of the names, modes and contents, in hexadecimal.
func (s Set) Hash() string {
	h := sha256.New()
	for _, name := range s.Names() {
		_, _ = fmt.Fprintf(h, "%q %t %d\n", name, s[name].Executable, len(s[name].Data))
		h.Write(s[name].Data)
	}
	return hex.EncodeToString(h.Sum(nil))
}

// Write creates the files under dir, readable by all and owned by uid, whatever the umask.
func (s Set) Write(dir string, uid int) error {
	for name, file := range s {
		mode := fs.FileMode(0o644)
		if file.Executable {
			mode = 0o755
		}
		target := filepath.Join(dir, name)
		if err := Mkdir(filepath.Dir(target), uid); err != nil {
			return err
		}
		if err := os.WriteFile(target, file.Data, mode); err != nil {
			return err
		}
		if err := errors.Join(os.Chmod(target, mode), chown(target, uid)); err != nil {
			return err
		}
	}
	return nil
}

// Mkdir creates dir and its missing parents, readable by all and owned by uid.
func Mkdir(dir string, uid int) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := Mkdir(filepath.Dir(dir), uid); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return errors.Join(os.Chmod(dir, 0o755), chown(dir, uid))
}

func chown(path string, uid int) error {
	if uid == os.Geteuid() {
		return nil
	}
	return os.Chown(path, uid, uid)
}

// Reader reads within bounds that cover all of its calls together.
type Reader struct {
	MaxBytes   int64
	MaxEntries int
	// Skip, if set, leaves out an entry of a tree by its relative name.
	Skip func(name string, isDir bool) bool

	bytes   int64
	entries int
}

// File reads the file at path. Only its last element is kept from being a link.
func (r *Reader) File(path string) (File, error) {
	f, info, err := open(unix.AT_FDCWD, path, filepath.Base(path))
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	return r.read(f, info)
}

// Tree reads the directory at path, which must not be a link itself.
func (r *Reader) Tree(path string) (Set, error) {
	dir, _, err := open(unix.AT_FDCWD, filepath.Clean(path), filepath.Base(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	set := Set{}
	return set, r.walk(dir, "", 0, set)
}

func (r *Reader) walk(dir *os.File, prefix string, depth int, set Set) error {
	if depth > maxDepth {
		return fmt.Errorf("directories nest deeper than the limit of %d", maxDepth)
	}
	for {
		entries, err := dir.ReadDir(256)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, entry := range entries {
			name := path.Join(prefix, entry.Name())
			if r.Skip != nil && r.Skip(name, entry.IsDir()) {
				continue
			}
			if r.entries++; r.entries > r.MaxEntries {
				return fmt.Errorf("more files than the limit of %d", r.MaxEntries)
			}
			f, info, err := open(int(dir.Fd()), entry.Name(), name)
			if err != nil {
				return err
			}
			if info.IsDir() {
				err = r.walk(f, name, depth+1, set)
			} else {
				set[name], err = r.read(f, info)
			}
			if err = errors.Join(err, f.Close()); err != nil {
				return err
			}
		}
	}
}

// open pins an entry without opening it, looks at what it is, and only then opens
// that same inode. So no swap can slip in a link, a FIFO or a device.
func open(dir int, entry, shown string) (*os.File, fs.FileInfo, error) {
	fd, err := unix.Openat(dir, entry, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read %q: %w", shown, err)
	}
	pinned := os.NewFile(uintptr(fd), shown)
	defer pinned.Close()
	info, err := pinned.Stat()
	switch {
	case err != nil:
		return nil, nil, err
	case info.Mode()&fs.ModeSymlink != 0:
		return nil, nil, fmt.Errorf("%q is a symbolic link, not a regular file", shown)
	case !info.IsDir() && !info.Mode().IsRegular():
		return nil, nil, fmt.Errorf("%q is a FIFO, socket or device, not a regular file", shown)
	}
	f, err := os.Open(fmt.Sprintf("/proc/self/fd/%d", fd))
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read %q: %w", shown, errors.Unwrap(err))
	}
	return f, info, nil
}

func (r *Reader) read(f *os.File, info fs.FileInfo) (File, error) {
	if info.Size() > r.MaxBytes-r.bytes {
		return File{}, fmt.Errorf("%q takes the size past the limit of %d MiB", info.Name(), r.MaxBytes>>20)
	}
	r.bytes += info.Size()
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(f, data); err != nil {
		return File{}, fmt.Errorf("cannot read %q: %w", info.Name(), err)
	}
	return File{data, info.Mode()&0o100 != 0}, nil
}
