package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/daemon"
)

// shim returns the one to ask containerd for. The built-in daemon's is this binary, which gets
// a path of the session's own, since an upgrade may replace or remove the one that it started from.
func (s *Session) shim() (string, error) {
	if s.address != daemon.Builtin {
		return s.endpoint.Runtime, nil
	}
	once, _ := s.runtimes.LoadOrStore(variant{name: "shim"}, sync.OnceValues(func() (string, error) {
		path := filepath.Join(s.dir(), "kbench")
		if err := keepSelf(path); err != nil {
			return "", fmt.Errorf("keep kbench's binary for its shims: %w", err)
		}
		return path, nil
	}))
	return once.(func() (string, error))()
}

// keepSelf mounts the running binary at path. If that has no name any more, it is copied.
func keepSelf(path string) error {
	const self = "/proc/self/exe"
	// A process forked meanwhile would hold the copy open for writing, and make it busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path, nil, 0o700); err != nil {
		return err
	}
	if unix.Mount(self, path, "", unix.MS_BIND, "") == nil {
		return nil
	}
	binary, err := os.ReadFile(self)
	return errors.Join(err, os.WriteFile(path, binary, 0o700))
}
