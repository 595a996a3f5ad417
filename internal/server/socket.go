package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/flock"
)

// DefaultGroup may use the socket if it exists and no other is named. The packages create it.
const DefaultGroup = "kbench"

// SocketUsers says who may connect to a Unix socket, besides root. The zero value admits only the server's own user.
type SocketUsers struct {
	Group    string // as it is shown, or "" for none
	uid, gid *int
}

// UsersOf admits a group, given by name or number, and the user who ran sudo. For "" the group is DefaultGroup, if there is one.
func UsersOf(group string) (SocketUsers, error) {
	var users SocketUsers
	if uid, err := strconv.Atoi(os.Getenv("SUDO_UID")); err == nil && os.Geteuid() == 0 {
		users.uid = &uid
	}
	name := group
	if group == "" {
		name = DefaultGroup
	}
	number := name
	if found, err := user.LookupGroup(name); err == nil {
		number = found.Gid
	}
	if gid, err := strconv.ParseUint(number, 10, 31); err == nil {
		users.Group, users.gid = name, new(int(gid))
	} else if group != "" {
		return SocketUsers{}, fault.Usage("create it with `groupadd --system`, or name another with --group", "there is no group %q", group)
	}
	return users, nil
}

func listenOnSocket(path string, users SocketUsers) (*net.UnixListener, error) {
	const hint = "give --listen a path in a folder that you can write to"
	if err := files.Mkdir(filepath.Dir(path), os.Geteuid()); err != nil {
		return nil, fault.Usage(hint, "cannot listen on %q: %w", path, err)
	}
	defer takeTurnIn(filepath.Dir(path))()
	if err := removeStale(path); err != nil {
		return nil, err
	}
	// Linux gives the file the mode that the socket has before it is bound. So it is never open to others, whatever the umask.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) { err = unix.Fchmod(int(fd), 0o600) })
		return errors.Join(controlErr, err)
	}}
	listener, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, fault.Usage(hint, "%w", err)
	}
	if err := users.admitTo(path); err != nil {
		_ = listener.Close()
		return nil, fault.Host("choose another --listen or --group", "cannot set who may use %q: %w", path, err)
	}
	return listener.(*net.UnixListener), nil
}

// takeTurnIn keeps two servers that start together from both replacing a stale socket.
// Any user can hold the lock of a folder such as /tmp, so it does not insist.
func takeTurnIn(dir string) (done func()) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	f, err := os.Open(dir)
	if err != nil || flock.Wait(ctx, f, flock.Exclusive) != nil {
		return func() {}
	}
	return func() { _ = f.Close() }
}

// removeStale removes the socket of a server that was killed, and nothing else.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fault.Usage("choose another --listen", "cannot listen on %q: %w", path, err)
	case info.Mode().Type() != fs.ModeSocket:
		return fault.Usage("remove it, or choose another --listen", "%q exists and is not a socket", path)
	}
	conn, err := net.DialTimeout("unix", path, time.Second)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err == nil {
		_ = conn.Close()
	}
	return fault.Host("use that one, stop it, or choose another --listen", "a server is already listening on %q", path)
}

// admitTo pins the socket first, as its folder's owner could put a link in its place.
func (u SocketUsers) admitTo(path string) error {
	f, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || info.Mode().Type() != fs.ModeSocket || info.Sys().(*syscall.Stat_t).Nlink != 1 {
		return errors.New("it was replaced")
	}
	uid, gid, mode := -1, -1, fs.FileMode(0o600)
	if u.uid != nil {
		uid = *u.uid
	}
	if u.gid != nil {
		gid, mode = *u.gid, 0o660
	}
	pinned := fmt.Sprintf("/proc/self/fd/%d", f.Fd())
	if err := os.Chown(pinned, uid, gid); err != nil {
		return err
	}
	return os.Chmod(pinned, mode)
}

// Obstacle returns a folder above the socket at path that the group cannot pass through, or "".
func (u SocketUsers) Obstacle(path string) string {
	path, err := filepath.Abs(path)
	for dir := filepath.Dir(path); err == nil && u.gid != nil && dir != "/"; dir = filepath.Dir(dir) {
		info, err := os.Stat(dir)
		if err == nil && info.Mode()&0o001 == 0 && (info.Mode()&0o010 == 0 || int(info.Sys().(*syscall.Stat_t).Gid) != *u.gid) {
			return dir
		}
	}
	return ""
}
