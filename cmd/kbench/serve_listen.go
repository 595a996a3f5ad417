package main

import (
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
	jobserver "github.com/kbench-dev/kbench/internal/server"
)

// doors is where a server listens, and whom it admits.
type doors struct {
	addresses []jobserver.Address
	users     jobserver.SocketUsers
	access    jobserver.Access
}

func readDoors(s settings, warn func(string, ...any)) (d doors, err error) {
	d.access.Hosts = s.GetStringSlice("allow-host")
	hasTCP := false
	for _, text := range s.GetStringSlice("listen") {
		address, err := jobserver.ParseAddress(text)
		if err != nil {
			return d, err
		}
		d.addresses = append(d.addresses, address)
		if host, _, err := net.SplitHostPort(address.HostPort); err == nil {
			hasTCP, d.access.Hosts = true, append(d.access.Hosts, host)
		}
	}
	if name, err := os.Hostname(); err == nil {
		d.access.Hosts = append(d.access.Hosts, name)
	}
	if d.users, err = jobserver.UsersOf(s.GetString("group")); err != nil {
		return d, err
	}
	d.access.NoAuth, _ = s.cmd.Flags().GetBool("no-auth") // never from a variable, which could be set by accident
	switch tokenFile := s.GetString("token-file"); {
	case len(d.addresses) == 0:
		return d, fault.Usage("write unix:PATH or HOST:PORT", "--listen is empty")
	case d.access.NoAuth && tokenFile != "":
		return d, fault.Usage("give one of them", "--token-file and --no-auth contradict each other")
	case hasTCP && !d.access.NoAuth && tokenFile == "":
		return d, fault.Usage("add --token-file, or --no-auth if all who can reach it may run jobs", "listening on TCP needs a token")
	case !hasTCP && (d.access.NoAuth || tokenFile != ""):
		warn("--token-file and --no-auth apply to TCP, and no --listen is HOST:PORT; a Unix socket admits its --group")
	case tokenFile != "":
		d.access.Tokens, err = jobserver.ReadTokens(tokenFile, warn)
	}
	return d, err
}

// open returns the listeners so far, even if it fails.
func (d doors) open(warn func(string, ...any)) (listeners []net.Listener, err error) {
	usual, _ := jobserver.ParseAddress(api.DefaultAddress) // a constant
	if slices.Contains(d.addresses, usual) {
		// A run makes this folder private. All else in it is private by its own mode.
		dir := filepath.Dir(usual.Socket)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		if err := os.Chmod(dir, 0o711); err != nil {
			return nil, err
		}
	}
	for _, address := range d.addresses {
		listener, err := jobserver.Listen(address, d.users)
		if err != nil {
			return listeners, err
		}
		listeners = append(listeners, listener)
		if tcp, isTCP := listener.Addr().(*net.TCPAddr); !isTCP {
			if dir := d.users.Obstacle(address.Socket); dir != "" {
				warn("the group %s cannot pass through %q to the socket; choose another --listen, or `chmod o+x` that folder", d.users.Group, dir)
			}
		} else if d.access.NoAuth && !tcp.IP.IsLoopback() {
			warn("anyone who can reach %s may run jobs, and see or cancel those of others", tcp)
		}
	}
	return listeners, nil
}

func (d doors) describe(listener net.Listener) string {
	switch address := listener.Addr(); {
	case address.Network() == "unix" && d.users.Group == "":
		return "unix:" + address.String() + " for you alone; --group admits others"
	case address.Network() == "unix":
		return "unix:" + address.String() + " for the group " + d.users.Group
	case d.access.NoAuth:
		return address.String() + " for anyone"
	default:
		return address.String() + " for callers with a token"
	}
}

func closeListeners(listeners []net.Listener) {
	for _, listener := range listeners {
		_ = listener.Close() // the server has closed those that it served
	}
}
