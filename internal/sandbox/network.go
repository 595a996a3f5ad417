package sandbox

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/fault"
)

// Network lets one task reach one listener of this process. The task still has only
// a loopback device, and the host's own network is not touched.
type Network struct {
	Listener  net.Listener
	namespace *os.File // nil if the listener is a socket file
}

// NewNetwork listens on the loopback of a namespace for a task under runc. Only
// descriptors hold it, so it cannot outlive this process and the task. The caller
// must Close it after the task.
func NewNetwork() (*Network, error) {
	n := &Network{}
	err := inNewNamespace(func() (err error) {
		if n.namespace, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return err
		}
		if err := raiseLoopback(); err != nil {
			return err
		}
		n.Listener, err = net.Listen("tcp4", "127.0.0.1:0")
		return err
	})
	if err != nil {
		n.Close()
		return nil, fault.Host("kbench needs CAP_NET_ADMIN for it; in Docker, use --privileged", "make the task's network namespace: %w", err)
	}
	return n, nil
}

// NewSocketNetwork listens on a socket file that the caller mounts into a task under
// gVisor, whose loopback the host cannot reach. The caller must Close it after the task.
func NewSocketNetwork(path string) (*Network, error) {
	dir, err := os.Open(filepath.Dir(path)) // its own path may be too long for a socket's
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o666); err != nil { // on the host, only root can enter a session's directory
		_ = listener.Close()
		return nil, err
	}
	return &Network{Listener: listener}, nil
}

// inNewNamespace calls do on a thread that no other code ever runs on.
func inNewNamespace(do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with this goroutine
		if unix.Gettid() == unix.Getpid() {
			// The main thread would stay, and /proc/self/net with it. While it is held, the next try gets another.
			defer runtime.UnlockOSThread()
			result <- inNewNamespace(do)
			return
		}
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			err = do()
		}
		result <- err
	}()
	return <-result
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	request, _ := unix.NewIfreq("lo") // the name is short enough
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

func (n *Network) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.namespace.Fd()) }

// Close closes the listener too.
func (n *Network) Close() {
	if n.Listener != nil {
		_ = n.Listener.Close()
	}
	_ = n.namespace.Close()
}
