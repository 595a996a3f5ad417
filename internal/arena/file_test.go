package arena

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAnArenaIsInOneDirectoryAtATime(t *testing.T) {
	home, first, second := t.TempDir(), t.TempDir(), t.TempDir()
	a, err := Create(filepath.Join(home, "arena"), HeaderSize)
	if err != nil {
		t.Fatal(err)
	}
	expectIn := func(want string) {
		t.Helper()
		for _, dir := range []string{home, first, second} {
			if _, err := os.Stat(filepath.Join(dir, "arena")); (err == nil) != (dir == want) {
				t.Errorf("in %s: %v, and it should be in %q", dir, err, want)
			}
		}
	}
	if err := errors.Join(a.MoveTo(first), a.MoveTo(second)); err != nil {
		t.Fatal(err)
	}
	a.Leave(first) // the last worker is removed while the next one runs
	expectIn(second)
	a.Leave(second)
	expectIn(home)
	if err := a.MoveTo(first); err != nil || a.Disturbed() {
		t.Errorf("moving it gave %v, or disturbed it", err)
	}
	if err := os.Truncate(filepath.Join(first, "arena"), 0); err != nil || !a.Disturbed() {
		t.Errorf("a truncation in its new place gave %v, or went unseen", err)
	}
	a.Remove()
	a.Leave(first)
	expectIn("")
}
