package daemon

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2/manager"
	"github.com/containerd/containerd/v2/cmd/containerd/server"
	"github.com/containerd/containerd/v2/cmd/containerd/server/config"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/containerd/v2/pkg/shim"
	"github.com/containerd/containerd/v2/plugins"
	"github.com/containerd/containerd/v2/version"
	"github.com/containerd/log"
	"github.com/containerd/plugin"
	"github.com/containerd/plugin/registry"

	"github.com/kbench-dev/kbench/internal/flock"

	// The shim's one plugin, then the daemon's.
	_ "github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2/task/plugin"
	_ "github.com/containerd/containerd/v2/core/runtime/v2"
	_ "github.com/containerd/containerd/v2/plugins/content/local/plugin"
	_ "github.com/containerd/containerd/v2/plugins/diff/walking/plugin"
	_ "github.com/containerd/containerd/v2/plugins/events"
	_ "github.com/containerd/containerd/v2/plugins/gc"
	_ "github.com/containerd/containerd/v2/plugins/leases"
	_ "github.com/containerd/containerd/v2/plugins/metadata"
	_ "github.com/containerd/containerd/v2/plugins/mount"
	_ "github.com/containerd/containerd/v2/plugins/server/grpc"
	_ "github.com/containerd/containerd/v2/plugins/server/ttrpc"
	_ "github.com/containerd/containerd/v2/plugins/services/containers"
	_ "github.com/containerd/containerd/v2/plugins/services/content"
	_ "github.com/containerd/containerd/v2/plugins/services/diff"
	_ "github.com/containerd/containerd/v2/plugins/services/events"
	_ "github.com/containerd/containerd/v2/plugins/services/healthcheck"
	_ "github.com/containerd/containerd/v2/plugins/services/images"
	_ "github.com/containerd/containerd/v2/plugins/services/introspection"
	_ "github.com/containerd/containerd/v2/plugins/services/leases"
	_ "github.com/containerd/containerd/v2/plugins/services/namespaces"
	_ "github.com/containerd/containerd/v2/plugins/services/snapshots"
	_ "github.com/containerd/containerd/v2/plugins/services/tasks"
	_ "github.com/containerd/containerd/v2/plugins/services/version"
	_ "github.com/containerd/containerd/v2/plugins/services/warning"
	_ "github.com/containerd/containerd/v2/plugins/snapshots/native/plugin"
	_ "github.com/containerd/containerd/v2/plugins/snapshots/overlay/plugin"
)

const (
	runcShim  = "io.containerd.runc.v2"
	usersLock = "users.lock"
	// idleTime is long enough for the next command of a script to find the daemon warm.
	idleTime = 2 * time.Second
)

// Serve runs containerd until nobody has used it for idleTime.
func Serve(dirs Dirs) error {
	ctx := context.Background()
	if err := log.SetLevel("warn"); err != nil {
		return err
	}
	keepPlugins(func(r plugin.Registration) bool { return !isShimPlugin(r) })
	settings := &config.Config{
		Version: version.ConfigVersion,
		Root:    filepath.Join(dirs.Data, "containerd"),
		State:   filepath.Join(dirs.Run, "containerd"),
		Plugins: map[string]any{
			"io.containerd.server.v1.grpc":  map[string]any{"address": dirs.socket()},
			"io.containerd.server.v1.ttrpc": map[string]any{"address": dirs.socket() + ".ttrpc"},
		},
	}
	// The shims' socket names take 65 of the 107 bytes that a socket's path may have.
	if sockets := filepath.Join(dirs.Run, "s"); len(sockets) <= 42 {
		settings.Plugins["io.containerd.shim.v1.manager"] = map[string]any{"socket_dir": sockets}
	}
	if err := server.CreateTopLevelDirectories(settings); err != nil {
		return err
	}
	if err := mount.SetTempMountLocation(filepath.Join(settings.Root, "tmpmounts")); err != nil {
		return err
	}
	daemon, err := server.New(ctx, settings)
	if err != nil {
		return err
	}
	if err := daemon.Start(ctx); err != nil {
		return err
	}
	// The lock is held through the shutdown, so a newcomer waits and then starts afresh.
	users, err := awaitIdle(ctx, filepath.Join(dirs.Run, usersLock))
	daemon.Stop()
	_ = os.Remove(dirs.socket())
	_ = os.Remove(dirs.socket() + ".ttrpc")
	if err != nil {
		return err
	}
	return users.Close()
}

// awaitIdle returns the users' lock, held. It makes no sound while a run is timing.
func awaitIdle(ctx context.Context, path string) (*os.File, error) {
	for {
		users, err := flock.Open(ctx, path, flock.Exclusive)
		if err != nil {
			return nil, err
		}
		_ = users.Close()
		for since := time.Now(); ; _ = users.Close() {
			time.Sleep(20 * time.Millisecond)
			if users, err = os.Open(path); err != nil {
				return nil, err
			}
			if !flock.Try(users, flock.Exclusive) {
				_ = users.Close()
				break
			}
			if time.Since(since) >= idleTime {
				return users, nil
			}
		}
	}
}

// IsShim reports whether args, without the program's name, are containerd calling a shim.
func IsShim(args []string) bool {
	return len(args) > 0 && slices.Contains([]string{"-namespace", "-info"}, args[0])
}

// RunShim is the main function of containerd-shim-runc-v2.
func RunShim() {
	keepPlugins(isShimPlugin)
	shim.RunShim(context.Background(), manager.NewShimManager(runcShim))
}

func isShimPlugin(r plugin.Registration) bool { return r.Type == plugins.TTRPCPlugin && r.ID == "task" }

// keepPlugins is needed because the daemon and the shim share one global
// registry, and each would start the other's plugins.
func keepPlugins(keep func(plugin.Registration) bool) {
	all := registry.Graph(func(*plugin.Registration) bool { return false })
	registry.Reset()
	for _, r := range all {
		if keep(r) {
			registry.Register(&r)
		}
	}
}
