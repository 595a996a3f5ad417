package proxy

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const (
	// RelayCommand is the hidden first argument that makes kbench call Relay.
	RelayCommand = "__relay"
	// RelayAddress is where a task finds the relay.
	RelayAddress = "127.0.0.1:31280"
)

// Relay is the first process of a task whose proxy listens on a socket file, which
// few clients can use. It passes connections from RelayAddress to that socket while
// command runs, and returns its status. It is inside the sandbox, and trusted with nothing.
func Relay(socket string, command []string) (status int, err error) {
	listener, err := net.Listen("tcp4", RelayAddress)
	if err != nil {
		return 0, err
	}
	go relayAll(listener, socket)
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 127, nil
	}
	for { // orphans come to the first process too
		var ended syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &ended, 0, nil); {
		case err != nil && !errors.Is(err, syscall.EINTR):
			return 0, err
		case pid != cmd.Process.Pid:
		case ended.Signaled():
			return 128 + int(ended.Signal()), nil
		default:
			return ended.ExitStatus(), nil
		}
	}
}

func relayAll(listener net.Listener, socket string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors for now
			continue
		}
		go func() {
			defer func() { _ = client.Close() }()
			if proxy, err := net.Dial("unix", socket); err == nil {
				defer func() { _ = proxy.Close() }()
				join(client, proxy)
			}
		}()
	}
}

// join copies both ways until the server has no more to say.
func join(client, server net.Conn) {
	go func() {
		err := pass(server, client)
		if half, ok := server.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			_ = server.Close()
		}
	}()
	_ = pass(client, server)
}

// pass keeps io.Copy from using splice, which loses bytes under older gVisor when the reader is slow.
func pass(to io.Writer, from io.Reader) error {
	_, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
	return err
}
