package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Copier copies a tree of any size from one folder into another, with no stop in
// memory. It follows no link, and keeps only contents, times and the executable bit.
type Copier struct {
	MaxBytes int64
	Links    bool // links are copied as links, instead of being left out
	// Own sets the owner of each new file and folder.
	Own func(*os.File) error
	// Skip, if set, leaves out an entry by its relative name.
	Skip func(name string, isDir bool) bool

	Omitted []string // what was left out for being a link, FIFO, socket or device
	bytes   int64
}

// ErrTooLarge reports that a tree has more than MaxBytes. Holes and hard links count in full.
var ErrTooLarge = errors.New("the files are larger than the limit")

// Copy copies what is in source, which must not be a link, into target. It replaces nothing.
func (c *Copier) Copy(source string, target *os.Root) error {
	dir, _, err := Open(filepath.Clean(source))
	if err != nil {
		return err
	}
	defer dir.Close()
	return c.walk(dir, target, "", 0)
}

func (c *Copier) walk(dir *os.File, target *os.Root, prefix string, depth int) error {
	if depth > 4*maxDepth {
		return fmt.Errorf("directories nest deeper than the limit of %d", 4*maxDepth)
	}
	entries, err := dir.ReadDir(-1)
	for _, entry := range entries {
		switch name := path.Join(prefix, entry.Name()); {
		case err != nil:
			return err
		case c.Skip != nil && c.Skip(name, entry.IsDir()):
		case entry.Type() == fs.ModeSymlink && c.Links:
			var to string
			if to, err = os.Readlink(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), entry.Name())); err == nil {
				err = target.Symlink(to, name)
			}
		case entry.IsDir() || entry.Type().IsRegular():
			err = c.entry(dir, target, name, depth)
		default:
			c.Omitted = append(c.Omitted, name)
		}
	}
	return err
}

func (c *Copier) entry(dir *os.File, target *os.Root, name string, depth int) error {
	from, info, err := open(int(dir.Fd()), path.Base(name), name)
	if err != nil {
		return err
	}
	defer from.Close()
	flags, mode := os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(0o644)
	if info.IsDir() || info.Mode()&0o100 != 0 {
		mode = 0o755
	}
	if info.IsDir() {
		flags, err = os.O_RDONLY|unix.O_DIRECTORY, target.Mkdir(name, mode)
	} else if info.Size() > c.MaxBytes-c.bytes {
		err = fmt.Errorf("%w, at %q", ErrTooLarge, name)
	}
	if err != nil {
		return err
	}
	to, err := target.OpenFile(name, flags, mode)
	if err != nil {
		return err
	}
	if err = c.Own(to); err == nil {
		_ = to.Chmod(mode) // some file systems have no modes
		if info.IsDir() {
			err = c.walk(from, target, name, depth+1)
		} else {
			c.bytes += info.Size()
			_, err = io.CopyN(to, from, info.Size())
		}
	}
	if err = errors.Join(err, to.Close()); err == nil {
		_ = target.Chtimes(name, info.ModTime(), info.ModTime()) // or times
	}
	return err
}
