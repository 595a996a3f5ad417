package server

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kbench-dev/kbench/internal/fault"
)

// socketPath is short, as a socket's must be.
func socketPath(t *testing.T) string {
	dir, err := os.MkdirTemp("", "kbs")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "new", "s.sock")
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]Address{
		"unix:/a/b": {Socket: "/a/b"}, "unix:///a/b": {Socket: "/a/b"}, "unix:b": {Socket: "b"}, ":80": {HostPort: ":80"}, "[::1]:0": {HostPort: "[::1]:0"},
		"": {}, "8700": {}, "host:": {}, "/a/b": {}, "http://host:80": {}, "unix:": {}, "unix:@open": {}, "unix:/a/": {}, "unix:" + strings.Repeat("a", 108): {},
	} {
		if got, err := ParseAddress(text); got != want || fault.IsUsage(err) != (want == Address{}) {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	address := Address{Socket: socketPath(t)}
	first, err := Listen(address, SocketUsers{})
	must(t, err)
	if _, err := Listen(address, SocketUsers{}); err == nil || !strings.Contains(err.Error(), "already listening") {
		t.Fatalf("beside a live socket: %v", err)
	}
	first.(*localListener).SetUnlinkOnClose(false) // as after kill -9
	must(t, first.Close())
	second, err := Listen(address, SocketUsers{})
	must(t, err)
	must(t, second.Close())
	must(t, os.Symlink("elsewhere", address.Socket)) // which fails if the socket was left
	if _, err := Listen(address, SocketUsers{}); !fault.IsUsage(err) {
		t.Errorf("over a link: %v", err)
	}
}

func TestTheSocketsModeIgnoresTheUmask(t *testing.T) {
	t.Setenv("SUDO_UID", "")
	own, err := UsersOf(fmt.Sprint(os.Getegid()))
	must(t, err)
	for _, umask := range []int{0, 0o077} {
		for want, users := range map[os.FileMode]SocketUsers{0o600: {}, 0o660: own} {
			path, before := socketPath(t), syscall.Umask(umask)
			listener, err := Listen(Address{Socket: path}, users)
			syscall.Umask(before)
			must(t, err)
			if info, _ := os.Stat(path); info.Mode().Perm() != want {
				t.Errorf("under the umask %o: %s, want %s", umask, info.Mode(), want)
			}
			if got, private := own.Obstacle(path), filepath.Dir(filepath.Dir(path)); got != private {
				t.Errorf("the obstacle is %q, want %q", got, private)
			}
			must(t, listener.Close())
		}
	}
	if _, err := UsersOf("no such group"); !fault.IsUsage(err) {
		t.Errorf("an unknown group: %v", err)
	}
}

func TestAUsersConnectionsAreBounded(t *testing.T) {
	listener, err := Listen(Address{Socket: socketPath(t)}, SocketUsers{})
	must(t, err)
	defer listener.Close()
	local, self := listener.(*localListener), uint32(os.Geteuid())
	for range maxCallerConnections - 1 {
		local.take(self)
	}
	accepted := make(chan net.Conn)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			accepted <- conn
		}
	}()
	dial := func() net.Conn {
		conn, err := net.Dial("unix", listener.Addr().String())
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	dial()
	last := <-accepted
	if _, err := dial().Read(make([]byte, 1)); err != io.EOF || !local.take(self+1) { //nolint:errorlint // Read returns it bare
		t.Errorf("one too many gave %v, or another user was shut out", err)
	}
	must(t, last.Close())
	dial()
	must(t, (<-accepted).Close())
}

func TestTokenFiles(t *testing.T) {
	const long = "0123456789abcdef"
	tokens := tokensOf(t, "\ufeff# a comment\r\n\r\n  ann\t"+long+"  \r\nalone")
	if name, _ := tokens.nameOf(long); name != "ann" {
		t.Errorf("the name is %q", name)
	}
	first, _ := tokens.nameOf("alone")
	if moved, _ := tokensOf(t, "alone\n").nameOf("alone"); moved != first || first == "" || first == "alone" {
		t.Errorf("a token alone is named %q, and after an edit %q", first, moved)
	}
	path := filepath.Join(t.TempDir(), "tokens")
	for text, phrase := range map[string]string{
		"": "no token", "# none\n": "no token", "\na b SECRET": ":2: the line has more", "a/b SECRET": "a name is",
		"a SECRETé": "not printable", "a SECRET\nb SECRET": ":2: an earlier line",
	} {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		if _, err := ReadTokens(path, func(string, ...any) {}); !fault.IsUsage(err) || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: %v", text, err)
		}
	}
	must(t, os.WriteFile(path, []byte("ann short"), 0o600))
	must(t, os.Chmod(path, 0o644))
	var warnings string
	_, err := ReadTokens(path, func(format string, args ...any) { warnings += fmt.Sprintf(format, args...) })
	must(t, err)
	contains(t, warnings, "can be guessed", "chmod 600")
}
