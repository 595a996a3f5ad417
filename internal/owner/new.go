package owner

import (
	"os"
	"path/filepath"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
)

// WriteNew writes files into a folder that the user named. If any of them is there already, it writes none.
func WriteNew(dir string, set files.Set) (err error) {
	for _, name := range set.Names() {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fault.Usage("name another directory", "%q already exists", filepath.Join(dir, name))
		}
	}
	for _, name := range set.Names() {
		path := filepath.Join(dir, name)
		if err = MkdirAll(filepath.Dir(path)); err == nil {
			err = WriteFile(path, set[name].Data)
		}
		if err != nil {
			return fault.Usage("name a directory that you can write to", "%w", err)
		}
	}
	return nil
}
