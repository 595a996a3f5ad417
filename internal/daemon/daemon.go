// Package daemon runs containerd and its runc shim from kbench's own binary, and
// decides which containerd a run talks to.
package daemon

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/flock"
)

const (
	// Builtin is the address that asks for the built-in daemon even if the system has one.
	Builtin = "builtin"
	// SystemSocket is where a system daemon listens.
	SystemSocket = "/run/containerd/containerd.sock"
	// Command is the hidden first argument that makes kbench call Serve.
	Command = "__daemon"

	startTimeout = 30 * time.Second
)

// Dirs is where kbench keeps its state.
type Dirs struct {
	Run  string // sockets, locks and live sessions; a reboot may clear it
	Data string // images
}

// DirsAt returns the directories under state, or the host's usual ones if it is "".
func DirsAt(state string) (Dirs, error) {
	if state == "" {
		return Dirs{"/run/kbench", "/var/lib/kbench"}, nil
	}
	state, err := filepath.Abs(state)
	if len(state) > 60 {
		err = fault.Usage("choose one of at most 60 bytes", "the state directory %q is too long a path for the sockets in it", state)
	}
	return Dirs{filepath.Join(state, "run"), filepath.Join(state, "data")}, err
}

func (d Dirs) socket() string { return filepath.Join(d.Run, "containerd.sock") }

// Choose resolves what the user asked for into a socket's path, or Builtin.
func Choose(asked, system string) string {
	switch {
	case asked != "":
		return strings.TrimPrefix(asked, "unix://")
	case answers(system):
		return system
	}
	return Builtin
}

func answers(socket string) bool {
	conn, err := net.DialTimeout("unix", socket, time.Second)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// Endpoint is a containerd in use. The built-in one stays up until every Endpoint is closed.
type Endpoint struct {
	Socket  string
	Runtime string // the shim to ask for
	dirs    Dirs
	inUse   *os.File // nil for a daemon that is not ours
}

// Open makes sure that the daemon at address, a result of Choose, answers.
func Open(ctx context.Context, address string, dirs Dirs) (*Endpoint, error) {
	e := &Endpoint{Socket: address, Runtime: runcShim, dirs: dirs}
	if address == Builtin {
		var err error
		if e.Runtime, err = os.Executable(); err != nil {
			return nil, err
		}
		if e.inUse, err = flock.Open(ctx, filepath.Join(dirs.Run, usersLock), flock.Shared); err != nil {
			return nil, err
		}
		e.Socket = dirs.socket()
	}
	if err := e.Ensure(ctx); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// Close lets the built-in daemon go.
func (e *Endpoint) Close() {
	if e.inUse != nil {
		_ = e.inUse.Close()
	}
}

// PID returns the daemon's process.
func (e *Endpoint) PID() (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Close(fd) }()
	if err := unix.Connect(fd, &unix.SockaddrUnix{Name: e.Socket}); err != nil {
		return 0, err
	}
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(peer.Pid), nil
}

// Ensure checks that the daemon answers, and starts the built-in one if it does not.
func (e *Endpoint) Ensure(ctx context.Context) error {
	if answers(e.Socket) {
		return nil
	}
	if e.inUse == nil {
		return fault.Host("start it, or use `--address "+Builtin+"`", "containerd does not answer at %q", e.Socket)
	}
	starting, err := flock.Open(ctx, filepath.Join(e.dirs.Run, "start.lock"), flock.Exclusive)
	if err != nil {
		return err
	}
	defer starting.Close()
	if answers(e.Socket) {
		return nil
	}
	return e.start(ctx)
}

func (e *Endpoint) start(ctx context.Context) error {
	log, err := os.OpenFile(filepath.Join(e.dirs.Run, "containerd.log"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := Detached("containerd", Command, e.dirs.Run, e.dirs.Data)
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the built-in containerd: %w", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	hint := "read " + log.Name()
	for timeout := time.After(startTimeout); !answers(e.Socket); {
		select {
		case err := <-exited:
			return fault.Host(hint, "the built-in containerd stopped while starting: %v", err)
		case <-timeout:
			_ = cmd.Process.Kill()
			return fault.Host(hint, "the built-in containerd did not start in %s", startTimeout)
		case <-ctx.Done():
			return context.Cause(ctx) // it leaves by itself once idle
		case <-time.After(2 * time.Millisecond):
		}
	}
	return nil
}

// SystemPath is the PATH of kbench's helpers: the user's, then where distributions put runc.
func SystemPath() string {
	return os.Getenv("PATH") + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
}

// Detached returns a command that runs this binary under another name, out of
// reach of the terminal's signals and without the caller's environment.
func Detached(name string, args ...string) *exec.Cmd {
	return &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        append([]string{"kbench-" + name}, args...),
		Env:         []string{"PATH=" + SystemPath()},
		Dir:         "/",
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
}
