package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// callersLeaf is where a container's own processes go. Docker-in-Docker uses the same name.
const callersLeaf = "init"

// isNamespaceRoot tells the top of a container's cgroup namespace from that of the host, which has no type.
func isNamespaceRoot(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "cgroup.type"))
	return err == nil
}

func words(dir, name string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, name)) // the write that follows says what is wrong
	return strings.Fields(string(text))
}

// vacate moves the processes of dir into a leaf, and hands its controllers down. The kernel
// gives no memory controller to the children of a cgroup that has processes. The leaf
// stays, as those processes outlive kbench, and the limits of dir still hold for them.
func vacate(dir string) (err error) {
	leaf := filepath.Join(dir, callersLeaf)
	if err := os.Mkdir(leaf, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	wanted := slices.DeleteFunc(words(dir, "cgroup.controllers"), func(name string) bool { return !slices.Contains(controllers, name) })
	// A process may fork, or be started in dir, between the move and the handing down.
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		// A runtime that has failed here leaves on the controllers that work on threads, and then no child can be entered.
		if slices.Contains(words(dir, "cgroup.type"), "threaded") {
			_ = switchControllers(dir, "-", words(dir, "cgroup.subtree_control"))
		}
		for _, pid := range words(dir, "cgroup.procs") {
			_ = write(leaf, "cgroup.procs", pid) // it may have ended; one that stays fails the next step
		}
		if err = switchControllers(dir, "+", wanted); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func switchControllers(dir, sign string, names []string) error {
	if len(names) == 0 {
		return nil
	}
	return write(dir, "cgroup.subtree_control", sign+strings.Join(names, " "+sign))
}
