package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/gpu"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/report"
)

func newGPU() *cobra.Command {
	return &cobra.Command{
		Use:   "gpu",
		Short: "List the GPUs, with who holds each and who waits",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			devices, err := gpu.Find()
			if err != nil {
				return err
			}
			queue, queueErr := lease.Host.List(cmd.Context())
			if queueErr != nil && !errors.Is(queueErr, os.ErrPermission) {
				return queueErr
			}
			table := tabwriter.NewWriter(stdout{}, 0, 0, 2, ' ', 0)
			_, _ = fmt.Fprintln(table, "GPU\tUUID\tNAME\tARCH\tDRIVER\tSTATE")
			for _, d := range devices {
				state := "its lease is visible with sudo"
				if queueErr == nil {
					state = describeLease(slices.DeleteFunc(slices.Clone(queue), func(r lease.Request) bool { return !slices.Contains(r.Resources, d.Resource()) }))
				}
				if trouble := d.AwaitIdle(cmd.Context(), 0); trouble != nil && !strings.HasPrefix(state, "leased") {
					state = strings.TrimPrefix(trouble.Message, d.String()+" ")
				}
				if d.Unusable != nil {
					state = fault.Describe(d.Unusable)
				}
				_, _ = fmt.Fprintf(table, "%d\t%s\t%s\tsm_%s\t%s\t%s\n", d.Index, d.UUID, d.Name, d.Arch, d.Driver, report.Plain(state))
			}
			return table.Flush()
		},
	}
}

func describeLease(queue []lease.Request) string {
	if len(queue) == 0 {
		return "free"
	}
	state := fmt.Sprintf("leased to process %d (%s, asked %s ago)", queue[0].PID, queue[0].Purpose, time.Since(queue[0].Since).Round(time.Second))
	for _, r := range queue[1:] {
		state += fmt.Sprintf("; process %d waits", r.PID)
	}
	return state
}
