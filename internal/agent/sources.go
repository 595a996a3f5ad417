package agent

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/files"
)

// Bounds on a file's name, well inside those of Linux.
const (
	maxName = 1024
	maxPart = 255
)

// sourcesOf accepts only names that are written in one way, as root may write these files to disk.
func sourcesOf(mainName, main string, others map[string]string) (files.Set, error) {
	if len(others) >= candidate.MaxFiles {
		return nil, fmt.Errorf("more files than the limit of %d", candidate.MaxFiles)
	}
	sources := files.Set{mainName: {Data: []byte(main)}}
	for _, name := range sortedKeys(others) {
		isOdd := func(part string) bool { return len(part) > maxPart || strings.HasPrefix(part, ".") }
		switch {
		case name == mainName:
			return nil, fmt.Errorf("files cannot hold %s, as source is built under that name", mainName)
		case !fs.ValidPath(name) || len(name) > maxName || strings.ContainsRune(name, 0) || slices.ContainsFunc(strings.Split(name, "/"), isOdd):
			return nil, fmt.Errorf("%.100q is not a short, relative name such as parts/tile.h, in which no part starts with a dot", name)
		}
		sources[name] = files.File{Data: []byte(others[name])}
	}
	for name := range sources {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if _, isFile := sources[dir]; isFile {
				return nil, fmt.Errorf("%q cannot be both a file and a folder", dir)
			}
		}
	}
	return sources, nil
}
