package main

import (
	"github.com/spf13/cobra"

	"github.com/kbench-dev/kbench/internal/spec"
)

// addOverrideFlags adds those that change any spec.
func addOverrideFlags(cmd *cobra.Command) {
	cmd.Flags().String("device", "", `cpu or gpu (default: the spec's); with cpu, torch code that names "cuda" runs on the CPU`)
	cmd.Flags().String("cases", "", "time only these cases, `FIRST[-LAST]`, counted from 1")
	cmd.Flags().String("workloads", "", "the workloads of a SOL-ExecBench or FlashInfer-Bench definition, as a `file` of JSON lines")
	choices(cmd, "device", spec.CPU, spec.GPU)
}
