package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// killShims ends the session's shims once containerd knows of none of its containers.
// A daemon that dies while starting a shim forgets it, and nothing else would end it.
func (s *Session) killShims() {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		line, _ := os.ReadFile(path)
		args := strings.Split(string(line), "\x00")
		id := slices.Index(args, "-id") + 1
		if id > 0 && id < len(args) && strings.HasPrefix(args[id], s.id+"-") && slices.Contains(args, "-namespace") {
			if pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path))); err == nil {
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		}
	}
}
