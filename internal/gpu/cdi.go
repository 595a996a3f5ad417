package gpu

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"tags.cncf.io/container-device-interface/pkg/cdi"
	cdispec "tags.cncf.io/container-device-interface/specs-go"
)

// fromHostSpec returns nothing unless the host's CDI spec describes d as it is now. A spec may
// name GPUs by indices, which a job's cgroup renumbers, or date from before a reboot or a new driver.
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
		shared := device.GetSpec().ContainerEdits
		nodes = d.nodesAmong(slices.Concat(shared.DeviceNodes, device.ContainerEdits.DeviceNodes))
		libraries = d.librariesAmong(slices.Concat(shared.Mounts, device.ContainerEdits.Mounts))
		if nodes != nil && libraries != nil {
			return nodes, libraries
		}
	}
	return nil, nil
}

// nodesAmong returns nil unless each of d's nodes is listed and exists.
func (d *Device) nodesAmong(listed []*cdispec.DeviceNode) (nodes []*cdispec.DeviceNode) {
	for _, path := range d.nodePaths() {
		i := slices.IndexFunc(listed, func(n *cdispec.DeviceNode) bool { return n.Path == path })
		if i < 0 {
			return nil
		}
		if _, err := os.Stat(cmp.Or(listed[i].HostPath, path)); err != nil {
			return nil
		}
		nodes = append(nodes, listed[i])
	}
	return nodes
}

// librariesAmong returns nil unless the mounts have the libcuda of the driver that is loaded.
func (d *Device) librariesAmong(mounts []*cdispec.Mount) (libraries []string) {
	current := false
	for _, m := range mounts {
		if name := filepath.Base(m.HostPath); computeLibrary.MatchString(name) {
			libraries = append(libraries, m.HostPath)
			current = current || name == "libcuda.so."+d.Driver && soname(m.HostPath) == cudaSoname
		}
	}
	if !current {
		return nil
	}
	return libraries
}
