package arena

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// File is an arena's file, as the host holds it.
type File struct {
	*os.File
	watch int

	mu   sync.Mutex
	path string // where it is now; "" once it is removed
}

// Create makes an arena of size bytes, none of them allocated yet. Any user may
// write to it, so its directory must be private. Only root owns it.
func Create(path string, size int) (*File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	a := &File{File: f, watch: -1, path: path}
	if err := a.prepare(size); err != nil {
		a.Remove()
		return nil, fmt.Errorf("create an arena: %w", err)
	}
	return a, nil
}

// prepare starts the watch last, so that its own changes do not count.
func (a *File) prepare(size int) (err error) {
	if err := a.Truncate(int64(size)); err != nil {
		return err
	}
	if err := a.Chmod(0o666); err != nil {
		return err
	}
	a.watch, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return err
	}
	_, err = unix.InotifyAddWatch(a.watch, a.Name(), unix.IN_MODIFY|unix.IN_ATTRIB)
	return err
}

// Disturbed reports whether the file was ever changed other than through a mapping:
// resized, written, hole-punched or given attributes. Those could crash the verifier,
// win the worker better pages, or carry a message to the next candidate.
func (a *File) Disturbed() bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(a.watch), Events: unix.POLLIN}}, 0)
	if errors.Is(err, unix.EINTR) {
		return a.Disturbed()
	}
	return ready > 0
}

// MoveTo puts the file in another directory of its file system, and so out of the one that had it.
// A second link would count as a disturbance.
func (a *File) MoveTo(dir string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.rename(filepath.Join(dir, filepath.Base(a.Name())))
}

// Leave moves the file back to where it was created, if it is still in dir.
func (a *File) Leave(dir string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if filepath.Dir(a.path) == dir {
		_ = a.rename(a.Name()) // or the next MoveTo fails, and the arena is replaced
	}
}

func (a *File) rename(path string) error {
	if err := os.Rename(a.path, path); err != nil {
		return fmt.Errorf("move an arena: %w", err)
	}
	a.path = path
	return nil
}

// Remove closes and deletes the file.
func (a *File) Remove() {
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = unix.Close(a.watch)
	_ = a.Close()
	_ = os.Remove(a.path)
	a.path = ""
}
