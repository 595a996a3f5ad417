package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/kbench-dev/kbench/internal/fault"
)

// stampedVersion is set by the linker in a release.
var stampedVersion string

func version() string {
	if info, ok := debug.ReadBuildInfo(); stampedVersion == "" && ok {
		return info.Main.Version
	}
	return stampedVersion
}

func execute(ctx context.Context, args []string) error {
	root := newRoot()
	root.SetArgs(args)
	// Whatever fails before a command's own code starts is a fault of usage.
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		return fault.Usage(fmt.Sprintf("see `%s --help`", cmd.CommandPath()), "%w", err)
	}
	return err
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "kbench",
		Short: "Decide whether untrusted code is correct and faster than a reference",
		Long: `kbench builds each candidate in a sandbox, then checks and times it from outside
its process, and keeps it only if it is proved correct and faster.

Exit status: 0 --require is met, 1 it is not, 2 bad usage or spec, 3 kbench could
not run or errors leave --require undecided, 128+N on signal N.`,
		Example:       "  kbench init demo\n  sudo kbench run demo/kbench.yaml",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().String("config", "", "config `file` (default: kbench/config.yaml in ~/.config, then in /etc)")
	root.AddCommand(newRun(), newBuild(), newCheck(), newExec(), newInit(), newDoctor(), newImage(), newPolicy(), newGC(), newGPU(), newKernelBench(), &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return printf("kbench %s (%s, %s/%s)\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	})
	root.AddCommand(newMCP(), newServe(), newReport(), newSpec(), newSuite(), newSchema(), newMan())
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" { // cobra would answer an unknown shell with help and status 0
			cmd.RunE = func(*cobra.Command, []string) error {
				return fault.Usage("use bash, zsh, fish or powershell", "name a shell")
			}
		}
	}
	return root
}

// choices offers a flag's values to shell completion.
func choices(cmd *cobra.Command, flag string, values ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}
