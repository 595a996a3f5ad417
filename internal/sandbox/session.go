// Package sandbox runs tasks through containerd and sees that they end.
//
// A Session owns everything that one kbench process creates. All of it carries
// the session's id, so whoever finds the session's lock free can remove it: the
// session's own guard process, `kbench gc`, or the next run.
package sandbox

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/log"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/daemon"
	"github.com/kbench-dev/kbench/internal/events"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
)

const (
	// Namespace holds kbench's containers and images in containerd.
	Namespace = "kbench"

	callTimeout    = 2 * time.Minute  // for containerd to create and start a task on a loaded host
	cleanupTimeout = 20 * time.Second // for it to delete one
)

// Config says which containerd to use.
type Config struct {
	Address  string // a socket, daemon.Builtin, or "" to choose
	StateDir string // "" for the host's usual places
}

// Session is safe for concurrent use.
type Session struct {
	// Events, if set before the first task, is told of each task's start and end.
	Events *events.Log

	id       string
	dirs     daemon.Dirs
	address  string
	lock     *os.File
	endpoint *daemon.Endpoint
	client   *containerd.Client
	guard    *exec.Cmd
	cgroups  string        // the parent of the tasks' cgroups
	patience time.Duration // of a sweep; 0 for cleanupTimeout

	favours  favours
	serial   atomic.Int64
	untidy   atomic.Bool  // some task was not removed in the ordinary way
	leased   atomic.Bool  // Hold has been called
	pinning  atomic.Value // a string that goes before a runtime's command
	runtimes sync.Map     // a variant to func() (string, error)
}

// ErrNeedsRoot is why any other user cannot open a session.
var ErrNeedsRoot = fault.Host("run it again with sudo; the candidates themselves never run as root", "starting a sandbox needs root")

func (c Config) prepare() (daemon.Dirs, error) {
	dirs, err := daemon.DirsAt(c.StateDir)
	if err != nil {
		return dirs, err
	}
	if os.Geteuid() != 0 {
		return dirs, ErrNeedsRoot
	}
	// The client logs what it also returns as errors.
	if err := log.SetLevel("fatal"); err != nil {
		return dirs, err
	}
	return dirs, os.MkdirAll(sessionsDir(dirs), 0o700)
}

// Prefix starts the name of every session, container and cgroup made with these directories.
func Prefix(dirs daemon.Dirs) string {
	return fmt.Sprintf("kbench-%.2x", sha256.Sum256([]byte(dirs.Run)))
}

func sessionsDir(dirs daemon.Dirs) string { return filepath.Join(dirs.Run, "sessions") }

// Open removes what dead sessions left, and starts a new one. The caller must Close it.
func Open(ctx context.Context, config Config) (_ *Session, err error) {
	dirs, err := config.prepare()
	if err != nil {
		return nil, err
	}
	_, _ = collect(ctx, dirs) // `kbench gc` explains what cannot be removed
	var random [5]byte
	_, _ = rand.Read(random[:])
	s := &Session{id: fmt.Sprintf("%s%x", Prefix(dirs), random), dirs: dirs, address: daemon.Choose(config.Address, daemon.SystemSocket)}
	if err := s.register(ctx); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = s.Close()
		}
	}()
	if err := s.startGuard(); err != nil {
		return nil, err
	}
	if s.cgroups, err = cgroup.NewParent(ctx, s.id, s.guard.Process.Pid); err != nil {
		return nil, err
	}
	if err := mountTmpfs(s.dir(), "size=100%,nr_inodes=0"); err != nil {
		return nil, fault.Host("kbench needs CAP_SYS_ADMIN; in Docker, use --privileged", "%w", err)
	}
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	return s, s.checkDaemonsView()
}

func (s *Session) connect(ctx context.Context) (err error) {
	if s.endpoint, err = daemon.Open(ctx, s.address, s.dirs); err != nil {
		return err
	}
	s.client, err = containerd.New(s.endpoint.Socket, containerd.WithDefaultNamespace(Namespace),
		containerd.WithDefaultRuntime(s.endpoint.Runtime),
		containerd.WithExtraDialOpts([]grpc.DialOption{grpc.WithChainUnaryInterceptor(s.outliveDaemon)}))
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
		defer cancel()
		_, err = s.client.Version(ctx)
	}
	if err != nil {
		return fault.Host("check the address, or use `--address "+daemon.Builtin+"`", "cannot use containerd at %q: %w", s.endpoint.Socket, err)
	}
	return nil
}

// Recover restarts the built-in daemon if it has died, or gives another a moment to come back.
func (s *Session) Recover(ctx context.Context) error {
	for deadline := time.Now().Add(3 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		err := s.endpoint.Ensure(ctx)
		if err == nil {
			if conn, ok := s.client.Conn().(interface{ ResetConnectBackoff() }); ok {
				conn.ResetConnectBackoff()
			}
			_, err = s.client.Version(ctx)
		}
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

// Client returns the connection to containerd.
func (s *Session) Client() *containerd.Client { return s.client }

// Address returns the daemon's socket, or daemon.Builtin.
func (s *Session) Address() string { return s.address }

// Dirs returns the state directories.
func (s *Session) Dirs() daemon.Dirs { return s.dirs }

func (s *Session) dir() string { return filepath.Join(sessionsDir(s.dirs), s.id) }

// NewDir makes a directory in memory that holds set and that tasks can read once
// it is mounted. It goes with the session unless the caller removes it sooner.
func (s *Session) NewDir(set files.Set) (string, error) {
	dir := filepath.Join(s.dir(), fmt.Sprint(s.serial.Add(1)))
	if err := files.Mkdir(dir, 0); err != nil {
		return "", err
	}
	return dir, set.Write(dir, 0)
}

// Close removes all that the session still owns.
func (s *Session) Close() error {
	err := s.remove(context.Background())
	if s.guard != nil {
		_ = s.guard.Process.Kill()
		_ = s.guard.Wait()
	}
	return err
}

func mountTmpfs(dir, options string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := unix.Mount("kbench", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0700,"+options); err != nil {
		return fmt.Errorf("mount a tmpfs at %q: %w", dir, err)
	}
	return nil
}

// unmount detaches dir with every mount under it, and removes it.
func unmount(dir string) error {
	_ = unix.Unmount(dir, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // if that matters, the removal fails
	if err := os.Remove(dir); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// Owns reports whether a process is in a task of any session that shares this one's
// directories. It goes by cgroup, which covers gVisor too. A process that has just ended counts.
func (s *Session) Owns(pid int) bool {
	groups, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	return err != nil || strings.Contains(string(groups), Prefix(s.dirs))
}
