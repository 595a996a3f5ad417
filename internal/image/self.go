package image

import (
	"os"
	"path"
	"strings"

	"github.com/kbench-dev/kbench/internal/files"
)

// CopySelf puts kbench's own binary in dir, with the loader and libraries that it
// needs. It returns the command that runs it in any image that has dir mounted at target.
func CopySelf(dir, target string) ([]string, error) {
	contents, err := verifierContents()
	if err != nil {
		return nil, err
	}
	command, set := []string{target + VerifierBinary}, files.Set{}
	for name, source := range contents {
		if strings.HasSuffix(name, "/") || name == VerifierSocket {
			continue
		}
		data, err := os.ReadFile(source)
		if err != nil {
			return nil, err
		}
		set[path.Base(name)] = files.File{Data: data, Executable: true}
		if strings.HasPrefix(path.Base(name), "ld-") {
			command = []string{path.Join(target, path.Base(name)), "--library-path", target, target + VerifierBinary}
		}
	}
	return command, set.Write(dir, 0)
}
