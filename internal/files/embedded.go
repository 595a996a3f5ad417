package files

import (
	"io/fs"
	"strings"
)

// Embedded returns the files under a directory of kbench's own binary. It has none of a Reader's bounds.
func Embedded(all fs.FS, dir string) (Set, error) {
	set := Set{}
	return set, fs.WalkDir(all, dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(all, path)
		set[strings.TrimPrefix(path, dir+"/")] = File{Data: data}
		return err
	})
}
