package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// StartContainerd runs a private copy of the system's containerd until stop.
func (h *Host) StartContainerd() (socket string, stop func(), err error) {
	dir, err := os.MkdirTemp(h.Dir, "d")
	if err != nil {
		return "", nil, err
	}
	socket = dir + "/c.sock"
	config := fmt.Sprintf("version = 2\nroot = %q\nstate = %q\ndisabled_plugins = [%q, %q]\n[grpc]\naddress = %q\n",
		dir+"/root", dir+"/state", "io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", socket)
	daemon := exec.Command("containerd", "--config", dir+"/config.toml")
	if err := errors.Join(WriteFiles(dir, map[string]string{"config.toml": config}), daemon.Start()); err != nil {
		return "", nil, err
	}
	stop = func() { _, _ = daemon.Process.Signal(syscall.SIGTERM), daemon.Wait() }
	if err := Await(20*time.Second, func() error { return exec.Command("ctr", "-a", socket, "version").Run() }); err != nil {
		stop()
		return "", nil, err
	}
	return socket, stop, nil
}
