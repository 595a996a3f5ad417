package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	tasks "github.com/containerd/containerd/api/services/tasks/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/daemon"
	"github.com/kbench-dev/kbench/internal/fault"
)

// The built-in daemon lives in the cgroups of the session that started it, which may be
// another job's. What is here keeps that job's limits, and its end, from this session's tasks.

// joining returns the lines of a runtime's wrapper that move the shim and the runtime into
// the caller's cgroups, or "" if they start there. On v1 the runtime then puts the task under those.
func (s *Session) joining() (string, error) {
	if s.address != daemon.Builtin {
		return "", nil
	}
	pid, err := s.endpoint.PID()
	if err != nil && s.Recover(context.Background()) == nil { // it has ended with its job
		pid, err = s.endpoint.PID()
	}
	if err != nil {
		return "", fmt.Errorf("find the built-in containerd: %w", err)
	}
	if pid == 0 { // in another PID namespace
		return "", nil
	}
	files, err := cgroup.Joins(pid)
	if len(files) == 0 {
		return "", err
	}
	for i, file := range files {
		files[i] = quote(file)
	}
	return fmt.Sprintf(joinScript, strings.Join(files, " ")), nil
}

// The shim is the parent of every call of the runtime, so the first call moves it for all.
const joinScript = `case " $* " in *" create "*)
	for file in %s; do echo $PPID >"$file" && echo $$ >"$file" || exit; done
esac
`

// maxRestarts bounds how often one wait starts the daemon again, in case that keeps dying.
const maxRestarts = 100

// outliveDaemon keeps waiting for a task when the built-in daemon dies. The task and its shim
// carry on, and a new daemon finds them.
func (s *Session) outliveDaemon(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	if _, isWait := request.(*tasks.WaitRequest); !isWait || s.address != daemon.Builtin {
		return err
	}
	for range maxRestarts {
		if status.Code(err) != codes.Unavailable || s.Recover(ctx) != nil {
			break
		}
		err = invoke(ctx, method, request, reply, conn, options...)
	}
	return err
}

// checkDaemonsView refuses a built-in daemon that cannot see the session's mounts.
func (s *Session) checkDaemonsView() error {
	if s.address != daemon.Builtin {
		return nil
	}
	pid, _ := s.endpoint.PID()
	if pid == 0 { // nothing can be learnt of it
		return nil
	}
	ours, err := os.Stat(s.dir())
	if err != nil {
		return err
	}
	theirs, err := os.Stat(fmt.Sprintf("/proc/%d/root%s", pid, s.dir()))
	if errors.Is(err, os.ErrNotExist) || err == nil && !os.SameFile(ours, theirs) {
		return fault.Host("give each job or service a --state-dir of its own",
			"the built-in containerd in %s (process %d) was started in another mount namespace, and cannot see this run's files", s.dirs.Run, pid)
	}
	return nil
}
