//go:build !cgo

package cuda

import "errors"

func openDriver() (driver, error) {
	return nil, errors.New("this kbench was built without cgo, so it cannot load libcuda.so.1")
}
