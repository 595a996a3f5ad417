package daemon

import (
	"net"
	"path/filepath"
	"testing"
)

func TestChoose(t *testing.T) {
	system := filepath.Join(t.TempDir(), "s")
	if got := Choose("", system); got != Builtin {
		t.Errorf("with no system daemon: %s", got)
	}
	listener, err := net.Listen("unix", system)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for asked, want := range map[string]string{"": system, Builtin: Builtin, "unix:///a/b": "/a/b"} {
		if got := Choose(asked, system); got != want {
			t.Errorf("%q: got %s, want %s", asked, got, want)
		}
	}
}
