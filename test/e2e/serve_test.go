package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/test/harness"
)

// user is somebody who is not root. The kernel needs no account for it.
type user struct {
	uid     uint32
	inGroup bool // that of the servers' sockets
}

const serverGroup = 61000

var (
	member      = user{61001, true}
	otherMember = user{61002, true}
	outsider    = user{61003, false}
)

// served is a `kbench serve` that ends with its test.
type served struct {
	*harness.Server
	t       *testing.T
	address string // unix:PATH; those of any further --listen follow it in Addresses
}

// publicDir returns a folder that all users can read, with a path short enough for a socket.
func publicDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/tmp", "kbs")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	must(t, os.Chmod(dir, 0o755))
	return dir
}

// serve starts a server in the project, on a temporary socket that member and otherMember may use.
func (p project) serve(flags ...string) served {
	p.t.Helper()
	return p.serveAt("unix:"+filepath.Join(publicDir(p.t), "serve.sock"), flags...)
}

func (p project) serveAt(address string, flags ...string) served {
	p.t.Helper()
	args := slices.Concat([]string{"serve", "--quiet", "--listen", address, "--group", fmt.Sprint(serverGroup)}, flags)
	s, err := harness.StartServer(p.command(args...), time.Minute*slowness)
	must(p.t, err)
	p.t.Cleanup(func() {
		if s.Stop(syscall.SIGINT); p.t.Failed() {
			p.t.Logf("the server at %s said:\n%s", address, s.Log())
		}
	})
	return served{s, p.t, address}
}

// job sends "METHOD PATH" as root, and insists on a job as the answer. The body may be nil.
func (s served) job(line string, body any) api.Job {
	s.t.Helper()
	job, err := harness.Caller{Address: s.address}.Job(line, body)
	must(s.t, err)
	return job
}

// call sends "METHOD PATH" as root, and insists on a status.
func (s served) call(status int, line string, body any) string {
	s.t.Helper()
	got, text, err := harness.Caller{Address: s.address}.Call(line, body)
	if err != nil || got != status {
		s.t.Fatalf("%s: want status %d, got %d %s: %v", line, status, got, text, err)
	}
	return string(text)
}

// request returns a job for a candidate's source, with some of the project's files. By default those are the spec and reference.c.
func (p project) request(source string, names ...string) api.Request {
	if len(names) == 0 {
		names = []string{"kbench.yaml", "reference.c"}
	}
	r := api.Request{Files: api.Files{}, Candidate: &api.Candidate{Source: &api.File{Data: []byte(source)}}}
	for _, name := range names {
		r.Files[name] = api.File{Data: []byte(p.read(name))}
	}
	return r
}

// as makes any command run as u. All users can then read and write the project's own folder, and kbench is
// run through a descriptor, as its file may lie where they cannot reach.
func (p project) as(u user, cmd *exec.Cmd) *exec.Cmd {
	p.t.Helper()
	if above := filepath.Dir(p.dir); filepath.Dir(above) == filepath.Clean(os.TempDir()) { // the project is a t.TempDir
		must(p.t, os.Chmod(above, 0o755))
		must(p.t, os.Chmod(p.dir, 0o777))
	}
	if cmd.Path == host.Binary {
		binary, err := os.Open(cmd.Path)
		must(p.t, err)
		p.t.Cleanup(func() { _ = binary.Close() })
		cmd.ExtraFiles = append(cmd.ExtraFiles, binary)
		cmd.Path = fmt.Sprintf("/proc/self/fd/%d", 2+len(cmd.ExtraFiles))
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: u.uid, Gid: u.uid}}
	if u.inGroup {
		cmd.SysProcAttr.Credential.Groups = []uint32{serverGroup}
	}
	return cmd
}
