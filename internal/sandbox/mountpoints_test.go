package sandbox

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

func TestTasksCreatedAtOnceFindTheirMountPoints(t *testing.T) {
	root, outside := Root{Dir: t.TempDir()}, t.TempDir()
	library := filepath.Join(outside, "library")
	if os.WriteFile(library, nil, 0o644) != nil || os.Symlink(outside, root.Dir+"/link") != nil {
		t.Fatal("cannot make the fixture")
	}
	spec := &specs.Spec{Mounts: []specs.Mount{{Type: "proc", Source: "proc", Destination: "/proc"}, ReadOnly(library, "/driver/libcuda.so.1"),
		Writable(outside, "/work"), ReadOnly(library, "/work/nested"), ReadOnly(library, "/link/stays-inside")}}
	var all sync.WaitGroup
	for range 16 {
		all.Go(func() {
			if err := root.withMountPoints(t.Context(), nil, nil, spec); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	for path, want := range map[string]string{"/proc": "d", "/work": "d", "/driver/libcuda.so.1": "-", "/work/nested": "", outside + "/stays-inside": "-"} {
		got := ""
		if info, err := os.Lstat(root.Dir + path); err == nil {
			got = info.Mode().String()[:1]
		}
		if got != want {
			t.Errorf("%s is %q, want %q", path, got, want)
		}
	}
}
