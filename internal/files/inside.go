package files

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"
)

// WriteInside is Write for a tree that someone else may have changed, or be changing. Nothing leads it
// out of top, whatever links lie there, and it opens no file that exists. dir is relative to top.
func (s Set) WriteInside(top, dir string, uid int) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close() //nolint:errcheck // it is only a handle of the folder
	for _, name := range s.Names() {
		if err := writeInside(root, path.Join(dir, name), s[name], uid); err != nil {
			return err
		}
	}
	return nil
}

func writeInside(root *os.Root, name string, file File, uid int) error {
	if err := mkdirInside(root, path.Dir(name), uid); err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if file.Executable {
		mode = 0o755
	}
	out, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = out.Write(file.Data)
	return errors.Join(err, own(out, mode, uid), out.Close())
}

func mkdirInside(root *os.Root, dir string, uid int) error {
	if _, err := root.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := mkdirInside(root, path.Dir(dir), uid); err != nil {
		return err
	}
	if err := root.Mkdir(dir, 0o755); err != nil {
		return err
	}
	// Through a descriptor, as a name may be swapped for a link between two calls.
	made, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	return errors.Join(own(made, 0o755, uid), made.Close())
}

func own(f *os.File, mode fs.FileMode, uid int) error {
	if err := f.Chmod(mode); err != nil || uid == os.Geteuid() {
		return err
	}
	return f.Chown(uid, uid)
}
