package files

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestWriteInsideIsLedNowhereElse(t *testing.T) {
	set := Set{"a/b/c": {Data: []byte("c"), Executable: true}, "d": {Data: []byte("d")}}
	for name, plant := range map[string]func(work, outside string) error{
		"nothing":       func(string, string) error { return nil },
		"the folder":    func(work, outside string) error { return errors.Join(os.Remove(work), os.Symlink(outside, work)) },
		"an inner one":  func(work, _ string) error { return os.Symlink("../../outside", work+"/a") },
		"a file's name": func(work, outside string) error { return os.Symlink(outside+"/new", work+"/d") },
		"a FIFO":        func(work, _ string) error { return syscall.Mkfifo(work+"/d", 0o644) },
	} {
		dir := t.TempDir()
		work, outside := filepath.Join(dir, "top/work"), filepath.Join(dir, "outside")
		if err := errors.Join(os.MkdirAll(work, 0o755), os.Mkdir(outside, 0o755), plant(work, outside)); err != nil {
			t.Fatal(err)
		}
		err := set.WriteInside(filepath.Dir(work), "work", os.Geteuid())
		if escaped, _ := os.ReadDir(outside); len(escaped) > 0 || (err == nil) != (name == "nothing") {
			t.Errorf("%s: wrote %v outside, with the error %v", name, escaped, err)
		}
		if err == nil {
			if read, err := (&Reader{MaxBytes: 10, MaxEntries: 10}).Tree(work); err != nil || read.Hash() != set.Hash() {
				t.Errorf("read back %v: %v", read, err)
			}
		}
	}
}
