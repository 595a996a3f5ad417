package cgroup

import (
	"bytes"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// OpenFreezer opens the two files that NewFreezer takes. Whoever holds them can
// freeze the group with no other access to the host. The caller closes them.
func (g *Group) OpenFreezer() (control, state *os.File, err error) {
	if control, err = os.OpenFile(g.path("freezer.state", "cgroup.freeze"), os.O_WRONLY, 0); err != nil {
		return nil, nil, unenforced("freezer", err)
	}
	if state, err = os.Open(g.path("freezer.state", "cgroup.events")); err != nil {
		_ = control.Close()
		return nil, nil, unenforced("freezer", err)
	}
	return control, state, nil
}

// SetFrozen asks the group to stop, or lets it run, without waiting.
func (g *Group) SetFrozen(frozen bool) error {
	control, state, err := g.OpenFreezer()
	if err != nil {
		return err
	}
	defer control.Close()
	defer state.Close()
	f, err := NewFreezer(control, state)
	switch {
	case err != nil:
		return err
	case frozen:
		return f.Freeze()
	}
	return f.Thaw()
}

// Freezer stops and resumes a group with one system call each. It allocates
// nothing, as it runs on the clock. It is not safe for concurrent use.
type Freezer struct {
	control, state       int
	freeze, thaw, frozen []byte
	buffer               [64]byte
}

// NewFreezer uses the files from OpenFreezer, which must stay open.
func NewFreezer(control, state *os.File) (*Freezer, error) {
	f := &Freezer{control: int(control.Fd()), state: int(state.Fd())}
	var stat unix.Statfs_t
	if err := unix.Fstatfs(f.control, &stat); err != nil {
		return nil, fmt.Errorf("inspect the freezer: %w", err)
	}
	if stat.Type == unix.CGROUP2_SUPER_MAGIC {
		f.freeze, f.thaw, f.frozen = []byte("1"), []byte("0"), []byte("frozen 1")
	} else {
		f.freeze, f.thaw, f.frozen = []byte("FROZEN"), []byte("THAWED"), []byte("FROZEN")
	}
	return f, nil
}

// Thaw lets the group run.
func (f *Freezer) Thaw() error {
	_, err := unix.Pwrite(f.control, f.thaw, 0)
	return err
}

// Freeze asks the group to stop. It may be repeated.
func (f *Freezer) Freeze() error {
	_, err := unix.Pwrite(f.control, f.freeze, 0)
	return err
}

// Frozen reports whether the kernel confirms that every thread has stopped.
func (f *Freezer) Frozen() (bool, error) {
	n, err := unix.Pread(f.state, f.buffer[:], 0)
	if err != nil {
		return false, err
	}
	return bytes.Contains(f.buffer[:n], f.frozen), nil
}
