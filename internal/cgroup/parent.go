package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"github.com/kbench-dev/kbench/internal/fault"
)

// NewParent returns the OCI cgroups path under which a session's tasks go. They stay
// under whatever encloses the caller, so that limits set from above still hold.
//
// On v1 the path is empty, and runtimes nest a task in the caller's cgroups. On v2
// only leaves may hold processes, so it lies beside the caller's. If that would be
// in one of systemd's slices, which nobody else may write to, systemd is asked for a
// delegated scope. keeper is a process that lasts as long as the session, and holds
// the scope open. At the top of a container's cgroup namespace there is no "beside",
// so the container's processes are moved to a leaf first.
func NewParent(ctx context.Context, session string, keeper int) (string, error) {
	if !Unified() {
		return "", nil
	}
	own, err := membership(os.Getpid())
	if err != nil {
		return "", err
	}
	parent := path.Dir(own[""])
	switch {
	case systemdManages() && (parent == "/" || path.Ext(parent) == ".slice"):
		if parent, err = newScope(ctx, session, enclosingSlice(own[""]), keeper); err != nil {
			return "", fault.Host("check that systemd is healthy with `systemctl status`", "ask systemd for a cgroup: %w", err)
		}
	case parent == "/" && isNamespaceRoot(root):
		if err := vacate(root); err != nil {
			return "", fault.Host("in Docker, use --privileged, which makes "+root+" writable",
				"cannot make room for tasks in this container's cgroup: %w", err)
		}
	case parent != "/" && len(words(path.Join(root, parent), "cgroup.procs")) > 0:
		return "", fault.Host("move them to a cgroup under it, or start kbench one level deeper",
			"tasks cannot be given limits under the cgroup %s, as it has processes of its own", parent)
	}
	return path.Join(parent, session), nil
}

// systemdManages reports whether the cgroups in view are those of a systemd that can be
// asked. A container may have the host's socket, and cgroups of its own.
func systemdManages() bool {
	_, noSocket := os.Stat("/run/systemd/private")
	_, noScope := os.Stat(root + "/init.scope")
	return noSocket == nil && noScope == nil
}

// enclosingSlice returns the innermost slice of the system's manager, not a user's.
func enclosingSlice(cgroup string) string {
	slice := "system.slice"
	for name := range strings.SplitSeq(strings.TrimPrefix(cgroup, "/"), "/") {
		if path.Ext(name) != ".slice" {
			break
		}
		slice = name
	}
	return slice
}

func newScope(ctx context.Context, session, slice string, keeper int) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	conn, err := systemd.NewSystemdConnectionContext(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	unit := scopeOf(session)
	if _, err := conn.StartTransientUnitContext(ctx, unit, "fail", []systemd.Property{
		systemd.PropDescription("kbench tasks"), systemd.PropSlice(slice), systemd.PropPids(uint32(keeper)),
		{Name: "Delegate", Value: dbus.MakeVariant(true)},
		{Name: "DefaultDependencies", Value: dbus.MakeVariant(false)},
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
	}, nil); err != nil {
		return "", err
	}
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		paths, err := membership(keeper)
		if err != nil {
			return "", err
		}
		if scope := paths[""]; path.Base(scope) == unit {
			leaf := path.Join(root, scope, "guard")
			return scope, errors.Join(os.Mkdir(leaf, 0o755), write(leaf, "cgroup.procs", strconv.Itoa(keeper)))
		}
	}
	return "", fmt.Errorf("%s did not start: %w", unit, context.Cause(ctx))
}

// RemoveParent removes what NewParent named, once it is empty. systemd removes its own scope.
func RemoveParent(parent string) {
	if parent != "" {
		_ = os.Remove(path.Join(root, parent)) // absent if no task ran
	}
}
