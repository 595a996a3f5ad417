package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kbench-dev/kbench/internal/doctor"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/run"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

func newDoctor() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Prove that sandboxes start here and that their limits hold",
		Long:  "Start real sandboxes, run into each limit, time an example against itself, and\ntest that each GPU can be sealed.\nEach problem comes with its fix. The status is 3 if one would stop a run.",
		Args:  cobra.NoArgs,
		RunE: withOptions(func(s settings, o run.Options, _ []string) error {
			var unhealthy, printErr error
			err := doctor.Examine(s.cmd.Context(), o, func(f doctor.Finding) {
				mark, detail := "ok", f.Detail
				if f.Problem != nil {
					mark, detail = "warn", f.Problem.Error()
					if !f.Optional {
						mark, unhealthy = "FAIL", statusCannot
					}
				}
				line := strings.TrimRight(fmt.Sprintf("%-4s  %-25s %s", mark, f.Check, report.Plain(detail)), " ")
				if hint := fault.Hint(f.Problem); hint != "" {
					line += "\n      fix: " + hint
				}
				printErr = cmp.Or(printErr, printf("%s\n", line))
			})
			return cmp.Or(err, printErr, unhealthy)
		}),
	}
	addSandboxFlags(cmd)
	addGPUFlag(cmd)
	return cmd
}

func newGC() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Remove what killed runs left behind",
		Long:  "Remove the tasks, cgroups, mounts and locks of runs that were killed. Live runs\nare not touched. Every run does this too as it starts.",
		Args:  cobra.NoArgs,
		RunE: withOptions(func(s settings, o run.Options, _ []string) error {
			removed, err := sandbox.Collect(s.cmd.Context(), o.Sandbox)
			if err == nil {
				_, err = lease.Host.List(s.cmd.Context())
			}
			if err != nil {
				return err
			}
			return printf("dead runs cleaned up: %d\n", removed)
		}),
	}
	addDaemonFlags(cmd)
	return cmd
}

func newPolicy() *cobra.Command {
	list := func(*cobra.Command, []string) error {
		for _, name := range policy.Names() {
			p, err := policy.Load(name)
			if err == nil {
				err = printf("%-8s  %-5s  %s\n", p.Name, p.Runtime, p.Description)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	show := func(_ *cobra.Command, args []string) error {
		p, err := policy.Load(args[0])
		if err != nil {
			return err
		}
		return printf("%s", p.Text)
	}
	cmd := &cobra.Command{
		Use:   "policy [NAME|FILE]",
		Short: "List the built-in policies, or show one",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return list(cmd, args)
			}
			return show(cmd, args)
		},
	}
	cmd.AddCommand(
		&cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the built-in policies", Args: cobra.NoArgs, RunE: list},
		&cobra.Command{Use: "show NAME|FILE", Short: "Validate and print a policy", Args: cobra.ExactArgs(1), ValidArgs: policy.Names(), RunE: show},
	)
	return cmd
}
