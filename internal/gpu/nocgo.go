//go:build !cgo

package gpu

import "github.com/kbench-dev/kbench/internal/fault"

// Find needs NVML, which needs cgo.
func Find() ([]*Device, error) {
	return nil, fault.Host("build it again with CGO_ENABLED=1 and gcc installed", "this kbench was built without cgo, so it cannot use GPUs")
}
