// Package owner creates output that belongs to the user who ran sudo, not to root.
package owner

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// Give hands an open file to the invoking user. Without sudo it does nothing.
func Give(f *os.File) {
	uid, uidErr := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, gidErr := strconv.Atoi(os.Getenv("SUDO_GID"))
	if uidErr == nil && gidErr == nil && os.Geteuid() == 0 {
		_ = f.Chown(uid, gid) // some file systems have no owners
	}
}

// MkdirAll creates dir and its missing parents, and gives away those that it created.
func MkdirAll(dir string) error {
	err := os.Mkdir(dir, 0o755)
	if parent := filepath.Dir(filepath.Clean(dir)); errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = MkdirAll(parent); err == nil {
			err = os.Mkdir(dir, 0o755)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return os.MkdirAll(dir, 0o755) // fails unless it is a directory
	}
	if err != nil {
		return err
	}
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	Give(f)
	return f.Close()
}

// Replace puts a file at path in one step, durably. It never writes through a link.
func Replace(path string, write func(*os.File) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	Give(f)
	if err = write(f); err == nil {
		err = errors.Join(f.Chmod(0o644), f.Sync())
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// WriteFile is Replace with data as the content.
func WriteFile(path string, data []byte) error {
	return Replace(path, func(f *os.File) error {
		_, err := f.Write(data)
		return err
	})
}
