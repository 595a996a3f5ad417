package image

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestLayerDependsOnContentAlone(t *testing.T) {
	for i, mode := range []fs.FileMode{0o700, 0o644} {
		path := filepath.Join(t.TempDir(), "binary")
		if os.WriteFile(path, []byte("content"), mode) != nil || os.Chtimes(path, time.Time{}, time.Unix(int64(i)*1e9, 0)) != nil {
			t.Fatal("cannot write")
		}
		h := sha256.New()
		if err := (layer{"/lib/a/b": path, "/proc/": "", "/socket": os.DevNull}).write(h); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintf("%x", h.Sum(nil)); got != "0ffff674bf589a90f5b0d0fbfc73c7fce6e848154890386d39e5777d5ddcd8c2" {
			t.Errorf("digest %s", got)
		}
	}
}

func TestMasks(t *testing.T) {
	h := &View{binds: []bind{{"/usr", "/usr"}, {"/data/env", "/opt/env"}}, toolchains: []string{"/usr/src/app/venv"}}
	got := fmt.Sprint(h.masks([]string{"/home/me", "/usr/src/app/kbench.yaml", "/usr/src/app", "/usr/src/app/venv/out", "/data/env/spec", "/usr", "/usr/a.c"}))
	if want := "[{/usr/a.c /usr/a.c} {/usr/src/app /usr/src/app} {/data/env/spec /opt/env/spec} {/usr/src/app/venv/out /usr/src/app/venv/out}]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
