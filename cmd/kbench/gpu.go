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
	cmd := &cobra.Command{
		Use:   "gpu",
		Short: "List the GPUs, with who holds each and who waits",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			devices, err := gpu.Find()
			if err != nil {
				return err
			}
			if uuids, _ := cmd.Flags().GetBool("uuids"); uuids {
				return printUUIDs(cmd, devices)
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
	cmd.Flags().Bool("uuids", false, "print only the UUIDs of the GPUs that a run here would be given, in the form of --gpus")
	return cmd
}

// printUUIDs lets a job name its GPUs where their indices mean others: across sudo, or in a privileged container.
func printUUIDs(cmd *cobra.Command, all []*gpu.Device) error {
	s, err := loadSettings(cmd)
	if err != nil {
		return err
	}
	chosen, err := gpu.Select(all, s.gpus())
	if err != nil {
		return err
	}
	var uuids []string
	for _, d := range chosen {
		if d.UUID == "" {
			return d.Unusable
		}
		uuids = append(uuids, d.UUID)
	}
	return printf("%s\n", strings.Join(uuids, ","))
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
