package gpu

import (
	"context"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"
	"tags.cncf.io/container-device-interface/pkg/cdi"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/problem"
)

const cudaSoname = "libcuda.so.1"

// computeLibrary matches what CUDA programs load of the driver.
var computeLibrary = regexp.MustCompile(`^lib(cuda|nvidia-(ml|ptxjitcompiler|nvvm\d*|gpucomp|tileiras))\.so\.\d+\.[\d.]+$`)

// Inject returns the option that gives a task this GPU and no other. root is where
// the driver's /dev and CDI specs are: "/" unless the driver runs in a container.
//
// It takes the device from the host's CDI spec if that fits, and else describes it itself. Either
// way it runs no hooks: they are host programs that work on the task's files, and
// mounting each library under the names that they would link does their job.
func (d *Device) Inject(ctx context.Context, root string) (oci.SpecOpts, error) {
	nodes, libraries := d.fromHostSpec(root)
	if nodes == nil {
		var err error
		if nodes, libraries, err = d.discover(ctx, root); err != nil {
			return nil, err
		}
	}
	edits := &cdispec.ContainerEdits{
		// With any other value, runsc may hand over every GPU by itself.
		Env:         []string{"NVIDIA_VISIBLE_DEVICES=void", "CUDA_VISIBLE_DEVICES=" + d.UUID},
		DeviceNodes: nodes,
	}
	for _, path := range libraries {
		for _, name := range namesOf(path) {
			edits.Mounts = append(edits.Mounts, &cdispec.Mount{HostPath: path, ContainerPath: problem.DriverDir + "/" + name,
				Type: "bind", Options: []string{"bind", "ro", "nosuid", "nodev"}})
		}
	}
	return func(_ context.Context, _ oci.Client, _ *containers.Container, s *specs.Spec) error {
		s.Process.Env = slices.DeleteFunc(s.Process.Env, func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return strings.HasSuffix(name, "_VISIBLE_DEVICES")
		})
		s.Process.Env = searchDriver(s.Process.Env, "LD_LIBRARY_PATH") // for the loader
		s.Process.Env = searchDriver(s.Process.Env, "LIBRARY_PATH")    // for the linker
		return (&cdi.ContainerEdits{ContainerEdits: edits}).Apply(s)
	}, nil
}

// namesOf returns the names under which a task needs a library. Triton links with -lcuda in the worker.
func namesOf(path string) []string {
	switch name := soname(path); name {
	case "":
		return nil
	case cudaSoname:
		return []string{name, "libcuda.so"}
	default:
		return []string{name}
	}
}

// searchDriver puts the host's driver first in a variable's list of folders, ahead of an image's
// own copy. A list that names it already keeps its order, which is how a spec prefers that copy.
func searchDriver(env []string, variable string) []string {
	var dirs []string
	env = slices.DeleteFunc(env, func(entry string) bool {
		value, found := strings.CutPrefix(entry, variable+"=")
		if found {
			dirs = filepath.SplitList(value)
		}
		return found
	})
	if !slices.Contains(dirs, problem.DriverDir) {
		dirs = slices.Insert(dirs, 0, problem.DriverDir)
	}
	return append(env, variable+"="+strings.Join(dirs, ":"))
}

func (d *Device) nodePaths() []string {
	return []string{fmt.Sprintf("/dev/nvidia%d", d.Minor), "/dev/nvidiactl", "/dev/nvidia-uvm"}
}

func (d *Device) discover(ctx context.Context, root string) (nodes []*cdispec.DeviceNode, libraries []string, err error) {
	for _, path := range d.nodePaths() {
		hostPath := filepath.Join(root, path)
		if _, err := os.Stat(hostPath); err != nil && root == "/" {
			// CUDA itself has this helper make the node on first use, which a task cannot.
			_ = exec.CommandContext(ctx, "nvidia-modprobe", "-u", "-c=0").Run()
		}
		if _, err := os.Stat(hostPath); err != nil {
			return nil, nil, fault.Host("run any CUDA program once, or `sudo nvidia-modprobe -u -c=0`", "%s is missing", hostPath)
		}
		nodes = append(nodes, &cdispec.DeviceNode{Path: path, HostPath: hostPath, Permissions: "rw"})
	}
	// The other libraries lie beside the one that this process has loaded.
	maps, err := os.ReadFile("/proc/self/maps")
	dir := regexp.MustCompile(`(/.*)/libnvidia-ml\.so`).FindSubmatch(maps)
	if dir != nil {
		entries, _ := os.ReadDir(string(dir[1]))
		for _, entry := range entries {
			if computeLibrary.MatchString(entry.Name()) && strings.HasSuffix(entry.Name(), ".so."+d.Driver) {
				libraries = append(libraries, filepath.Join(string(dir[1]), entry.Name()))
			}
		}
	}
	if err == nil && !slices.ContainsFunc(libraries, func(path string) bool { return strings.HasPrefix(filepath.Base(path), "libcuda.") }) {
		err = fault.Host("install the driver's compute package", "libcuda.so.%s is not beside libnvidia-ml", d.Driver)
	}
	return nodes, libraries, err
}

func soname(path string) string {
	f, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	names, _ := f.DynString(elf.DT_SONAME)
	return strings.Join(names, "")
}

// CheckRunsc refuses a driver that the runsc at path cannot proxy.
func (d *Device) CheckRunsc(ctx context.Context, path string) error {
	const otherwise = ", or choose `--runtime runc` and give up gVisor's protection"
	out, err := exec.CommandContext(ctx, path, "nvproxy", "list-supported-drivers").Output()
	supported := regexp.MustCompile(`(?m)^\d+\.[\d.]+$`).FindAllString(string(out), -1)
	if err != nil || len(supported) == 0 {
		return fault.Host("install a current runsc"+otherwise, "%s has no GPU support", path)
	}
	zeros := regexp.MustCompile(`\b0+(\d)`)
	if !slices.ContainsFunc(supported, func(v string) bool { return zeros.ReplaceAllString(v, "$1") == zeros.ReplaceAllString(d.Driver, "$1") }) {
		return fault.Host("install one of the drivers "+strings.Join(supported, ", ")+otherwise, "runsc does not support NVIDIA's driver %s", d.Driver)
	}
	return nil
}
