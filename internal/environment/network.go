package environment

import (
	"context"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/kbench-dev/kbench/internal/events"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/image"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/proxy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// What a task with a network is given, read-only.
const (
	networkDir = "/tmp/.kbench"
	trustFile  = "authorities.pem" // that it should believe
	socketFile = "proxy.sock"
	relayDir   = "/tmp/.kbench-relay"
)

// trustVariables point OpenSSL, curl, pip, git, Node, conda and cargo at trustFile.
var trustVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "CONDA_SSL_VERIFY", "CARGO_HTTP_CAINFO",
}

// runOnline runs a task whose proxy lets it reach what allow lists, under the
// policy's key network.stage. With an empty list there is no proxy.
func (s *Scope) runOnline(ctx context.Context, task sandbox.TaskSpec, stage string, allow proxy.Allowlist) (problem.Outcome, error) {
	h := s.host
	if len(allow) == 0 {
		return h.session.Run(ctx, task)
	}
	credentials, err := s.terms.credentials(allow)
	if err != nil {
		return problem.Outcome{}, err
	}
	dir, err := h.session.NewDir(nil)
	defer os.RemoveAll(dir)
	if err != nil {
		return problem.Outcome{}, err
	}
	task.Mounts = append(slices.Clip(task.Mounts), sandbox.ReadOnly(dir, networkDir))
	address, err := h.connect(&task, dir)
	if err != nil {
		return problem.Outcome{}, err
	}
	defer task.Network.Close()
	task.ID = h.session.NewID(task.Role)
	server, err := proxy.Serve(task.Network.Listener, proxy.Config{
		Allow: allow, Credentials: credentials, Record: func(d proxy.Decision) error { return h.recordConnection(task.ID, stage, d) },
	})
	if err != nil {
		return problem.Outcome{}, err
	}
	defer server.Close()
	task.Env = slices.Concat(task.Env, proxyVariables(address, allow))
	// An image has authorities of its own, which serve unless the proxy needs one added.
	if own := server.Authority(); own != nil || task.Root.Name == problem.HostImage {
		if err := (files.Set{trustFile: {Data: slices.Concat(hostAuthorities(), own)}}).Write(dir, 0); err != nil {
			return problem.Outcome{}, err
		}
		for _, name := range trustVariables {
			task.Env = append(task.Env, name+"="+networkDir+"/"+trustFile)
		}
	}
	return h.session.Run(ctx, task)
}

// connect gives the task its Network, and returns the address that it finds the listener at.
func (h *Host) connect(task *sandbox.TaskSpec, dir string) (address string, err error) {
	if task.Runtime != policy.Runsc {
		if task.Network, err = sandbox.NewNetwork(); err != nil {
			return "", err
		}
		return task.Network.Listener.Addr().String(), nil
	}
	r := &h.relay
	r.once.Do(func() {
		r.dir, r.err = h.session.NewDir(nil)
		if r.err == nil {
			r.command, r.err = image.CopySelf(r.dir, relayDir)
		}
	})
	if r.err != nil {
		return "", fmt.Errorf("prepare the relay to the proxy: %w", r.err)
	}
	task.Mounts = append(task.Mounts, sandbox.ReadOnly(r.dir, relayDir))
	task.Args = slices.Concat(r.command, []string{proxy.RelayCommand, networkDir + "/" + socketFile}, task.Args)
	task.Network, err = sandbox.NewSocketNetwork(filepath.Join(dir, socketFile))
	return proxy.RelayAddress, err
}

// relay is the session's copy of kbench for tasks under gVisor. See proxy.Relay.
type relay struct {
	once    sync.Once
	dir     string
	command []string
	err     error
}

func proxyVariables(address string, allow proxy.Allowlist) (env []string) {
	direct := "localhost,127.0.0.1,::1" // the task's own servers, unless the policy means the host's
	if allow.HasLoopback() {
		direct = ""
	}
	for _, pair := range [][2]string{{"http_proxy", "http://" + address}, {"https_proxy", "http://" + address}, {"no_proxy", direct}} {
		env = append(env, pair[0]+"="+pair[1], strings.ToUpper(pair[0])+"="+pair[1])
	}
	return env
}

// hostAuthorities returns only certificates, as the file that holds them may hold a key too.
func hostAuthorities() (certificates []byte) {
	for _, path := range []string{
		os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
	} {
		text, _ := os.ReadFile(path) // each distribution has one of them
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "CERTIFICATE" {
				certificates = append(certificates, pem.EncodeToMemory(block)...)
			}
		}
		if certificates != nil {
			break
		}
	}
	return certificates
}

func (h *Host) recordConnection(task, stage string, d proxy.Decision) error {
	event, fields := "connection_allowed", events.Fields{"task": task, "target": d.Target, "secret": d.Secret}
	if d.Address != "" {
		fields["address"] = d.Address
	}
	if d.Reason != "" {
		fields["reason"] = d.Reason
	}
	if !d.Allowed {
		event = "connection_refused"
		if h.refused.isNews(stage + " " + d.Target) {
			h.options.Progress.Note("kbench: network.%s of the policy refused %s", stage, report.Plain(d.Target+": "+d.Reason))
		}
	}
	return h.events.Record(event, fields)
}

// refusals keeps a task from filling the screen with them.
type refusals struct {
	mu    sync.Mutex
	shown []string
}

func (r *refusals) isNews(what string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.shown) >= 10 || slices.Contains(r.shown, what) {
		return false
	}
	r.shown = append(r.shown, what)
	return true
}
