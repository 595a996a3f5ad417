package main

import "github.com/kbench-dev/kbench/internal/formats"

// specOptions returns the flags that change what a SPEC means.
func (s settings) specOptions() formats.Options {
	return formats.Options{Workloads: s.GetString("workloads"), Device: s.GetString("device"), Cases: s.GetString("cases")}
}
