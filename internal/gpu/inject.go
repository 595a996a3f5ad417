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

// computeLibrary matches what CUDA programs load of the driver.
var computeLibrary = regexp.MustCompile(`^lib(cuda|nvidia-(ml|ptxjitcompiler|nvvm\d*|gpucomp|tileiras))\.so\.\d+\.[\d.]+$`)

// Inject returns the option that gives a task this GPU and no other. root is where
// the driver's /dev and CDI specs are: "/" unless the driver runs in a container.
//
// It takes the device from the host's CDI spec, or else describes it itself. Either
// way it runs no hooks: they are host programs that work on the task's files, and
// mounting each library under its soname does their job.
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
		DeviceNodes: slices.DeleteFunc(nodes, func(n *cdispec.DeviceNode) bool { return !slices.Contains(d.nodePaths(), n.Path) }),
	}
	if len(edits.DeviceNodes) != len(d.nodePaths()) {
		return nil, fault.Host("regenerate it with `nvidia-ctk cdi generate`, or remove it", "the host's CDI spec does not give %s the nodes %v", d, d.nodePaths())
	}
	for _, path := range libraries {
		if name := soname(path); name != "" {
			edits.Mounts = append(edits.Mounts, &cdispec.Mount{HostPath: path, ContainerPath: problem.DriverDir + "/" + name,
				Type: "bind", Options: []string{"bind", "ro", "nosuid", "nodev"}})
		}
	}
	return func(_ context.Context, _ oci.Client, _ *containers.Container, s *specs.Spec) error {
		search := problem.DriverDir
		s.Process.Env = slices.DeleteFunc(s.Process.Env, func(entry string) bool {
			name, value, _ := strings.Cut(entry, "=")
			if name == "LD_LIBRARY_PATH" && value != "" {
				search = problem.DriverDir + ":" + value // ahead of an image's own copy of the driver
			}
			return name == "LD_LIBRARY_PATH" || strings.HasSuffix(name, "_VISIBLE_DEVICES")
		})
		s.Process.Env = append(s.Process.Env, "LD_LIBRARY_PATH="+search)
		return (&cdi.ContainerEdits{ContainerEdits: edits}).Apply(s)
	}, nil
}

func (d *Device) nodePaths() []string {
	return []string{fmt.Sprintf("/dev/nvidia%d", d.Minor), "/dev/nvidiactl", "/dev/nvidia-uvm"}
}

func (d *Device) fromHostSpec(root string) (nodes []*cdispec.DeviceNode, libraries []string) {
	cache, err := cdi.NewCache(cdi.WithAutoRefresh(false), cdi.WithSpecDirs(filepath.Join(root, "/etc/cdi"), filepath.Join(root, "/var/run/cdi")))
	if err != nil {
		return nil, nil
	}
	for _, name := range []string{d.UUID, fmt.Sprint(d.Index)} {
		device := cache.GetDevice("nvidia.com/gpu=" + name)
		if device == nil {
			continue
		}
		for _, edits := range []cdispec.ContainerEdits{device.GetSpec().ContainerEdits, device.ContainerEdits} {
			nodes = append(nodes, edits.DeviceNodes...)
			for _, m := range edits.Mounts {
				if computeLibrary.MatchString(filepath.Base(m.HostPath)) {
					libraries = append(libraries, m.HostPath)
				}
			}
		}
		// A spec from before a driver upgrade names libraries that are gone.
		if slices.ContainsFunc(libraries, func(path string) bool { return soname(path) != "" }) {
			return nodes, libraries
		}
		break
	}
	return nil, nil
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
