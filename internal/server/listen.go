package server

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/net/netutil"
	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/fault"
)

// Address is where a server listens.
type Address struct {
	Socket   string // the path of a Unix socket, or "" for TCP
	HostPort string
}

// ParseAddress reads unix:PATH or HOST:PORT.
func ParseAddress(text string) (Address, error) {
	const hint = "write unix:PATH or HOST:PORT, such as 127.0.0.1:8700"
	path, isSocket := strings.CutPrefix(text, "unix:")
	if !isSocket {
		if _, port, err := net.SplitHostPort(text); err != nil || port == "" || strings.Contains(text, "/") {
			return Address{}, fault.Usage(hint, "cannot listen on %q", text)
		}
		return Address{HostPort: text}, nil
	}
	switch path = strings.TrimPrefix(path, "//"); {
	case path == "" || strings.HasSuffix(path, "/"):
		return Address{}, fault.Usage(hint, "%q names no socket", text)
	case path[0] == '@':
		return Address{}, fault.Usage("give the socket a path", "%q is an abstract socket, to which any user could connect", text)
	case len(path) >= len(unix.RawSockaddrUnix{}.Path):
		return Address{}, fault.Usage("choose one of at most 107 bytes", "%q is too long a path for a socket", path)
	}
	return Address{Socket: path}, nil
}

// Listen opens an address for Server.Serve. Closing the listener removes its socket.
func Listen(address Address, users SocketUsers) (net.Listener, error) {
	if address.Socket != "" {
		listener, err := listenOnSocket(address.Socket, users)
		if err != nil {
			return nil, err
		}
		return &localListener{UnixListener: listener, open: map[uint32]int{}}, nil
	}
	listener, err := net.Listen("tcp", address.HostPort)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fault.Host("stop what uses that port, or choose another with --listen", "%w", err)
	case err != nil:
		return nil, fault.Usage("give --listen an address of this host and a port", "%w", err)
	}
	return netutil.LimitListener(listener, maxConnections), nil
}

// localListener learns from the kernel which user is at the other end of each connection, and limits each user's connections.
type localListener struct {
	*net.UnixListener

	mu    sync.Mutex
	open  map[uint32]int
	total int
}

type localConn struct {
	*net.UnixConn
	uid     uint32
	release func()
}

func (c *localConn) Close() error {
	c.release()
	return c.UnixConn.Close()
}

func (l *localListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		if uid, err := peerOf(conn); err == nil && l.take(uid) {
			return &localConn{conn, uid, sync.OnceFunc(func() { l.giveBack(uid) })}, nil
		}
		_ = conn.Close()
	}
}

func (l *localListener) take(uid uint32) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[uid] >= maxCallerConnections || l.total >= maxConnections {
		return false
	}
	l.open[uid]++
	l.total++
	return true
}

func (l *localListener) giveBack(uid uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[uid]--
	l.total--
	if l.open[uid] == 0 {
		delete(l.open, uid)
	}
}

func peerOf(conn *net.UnixConn) (uid uint32, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(controlErr, err); err != nil {
		return 0, err
	}
	return peer.Uid, nil
}

func withPeer(ctx context.Context, conn net.Conn) context.Context {
	if local, ok := conn.(*localConn); ok {
		return context.WithValue(ctx, peerKey{}, local.uid)
	}
	return ctx
}
