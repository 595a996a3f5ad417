package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// StandIn is a driver and a CUDA runtime that need no GPU.
type StandIn struct{ dir, cuda string }

// NewStandIn builds them in dir from sources, unless it has already, and resets every GPU.
func NewStandIn(dir, sources, cuda string) (StandIn, error) {
	s := StandIn{dir, cuda}
	if err := errors.Join(os.RemoveAll(dir+"/state"), os.MkdirAll(dir+"/state", 0o755)); err != nil {
		return s, err
	}
	if _, err := os.Stat(dir + "/dev"); err == nil {
		return s, nil
	}
	runtimes, _ := filepath.Glob(cuda + "/lib/libcudart.so.[0-9][0-9]")
	if len(runtimes) != 1 {
		return s, fmt.Errorf("%s has no CUDA runtime to stand in for", cuda)
	}
	cudart := filepath.Base(runtimes[0])
	err := WriteFiles(dir, map[string]string{"driver/empty.c": "", "runtime/versions": cudart + " { global: *; };", "dev/.keep": ""})
	for _, library := range [][]string{
		{sources + "/nvml.c", "driver/libnvidia-ml.so.580.65.06", "-Wl,-soname,libnvidia-ml.so.1"},
		{dir + "/driver/empty.c", "driver/libcuda.so.580.65.06", "-Wl,-soname,libcuda.so.1"},
		{sources + "/cudart.c", "runtime/" + cudart, "-Wl,-soname," + cudart + ",--version-script=" + dir + "/runtime/versions"},
	} {
		gcc := exec.Command("gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", library[0], "-o", filepath.Join(dir, library[1]), library[2])
		if out, gccErr := gcc.CombinedOutput(); gccErr != nil {
			err = errors.Join(err, fmt.Errorf("%w\n%s", gccErr, out))
		}
	}
	for _, node := range strings.Fields("nvidia0 nvidia1 nvidia2 nvidia3 nvidiactl nvidia-uvm") {
		err = errors.Join(err, unix.Mknod(dir+"/dev/"+node, unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3)))) // copies of /dev/null
	}
	return s, errors.Join(err, os.Symlink("libnvidia-ml.so.580.65.06", dir+"/driver/libnvidia-ml.so.1"))
}

// Env makes kbench load the stand-in driver.
func (s StandIn) Env() []string {
	return []string{"LD_LIBRARY_PATH=" + s.dir + "/driver", "KBENCH_DRIVER_ROOT=" + s.dir, "STANDIN_STATE=" + s.dir + "/state"}
}

// Spec is ChainSpec for CUDA, with real nvcc and the stand-in runtime.
func (s StandIn) Spec() string {
	return strings.NewReplacer("language: c", "language: cuda", "reference.c", "reference.cu").Replace(ChainSpec) +
		fmt.Sprintf("toolchains: [%s, %s/runtime]\nenv: {LD_LIBRARY_PATH: %[2]s/runtime}\n", s.cuda, s.dir)
}

// Set changes a GPU's state: see nvml.c.
func (s StandIn) Set(what string, gpu, value int) error {
	return WriteFiles(s.dir, map[string]string{fmt.Sprintf("state/%s.%d", what, gpu): fmt.Sprint(value)})
}

// OnGPU is Chain as a CUDA file. The stand-in's device memory can be used from the host.
func OnGPU(repeats int, before string) string {
	return strings.NewReplacer("#define _GNU_SOURCE\n", "", "void chain(", `extern "C" void chain(`).Replace(Chain(repeats, before))
}
