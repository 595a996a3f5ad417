package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/kbench-dev/kbench/internal/run"
	"github.com/kbench-dev/kbench/internal/spec"
)

func newExec() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND [ARG...]",
		Short: "Run a command in the sandbox that a candidate would get",
		Long: `Run a command in the sandbox that a candidate would get, under limits.run.
Standard input and output are passed through, and the status is the command's own:
124 if it timed out, and 137 if it was killed at another limit.`,
		Example: "  sudo kbench exec -- gcc --version\n  sudo kbench exec --policy strict -- sh -c 'id; ls /'",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name a command")
			}
			return nil
		},
		RunE: withOptions(func(s settings, o run.Options, args []string) (err error) {
			var evalSpec *spec.Spec
			if path := s.GetString("spec"); path != "" {
				if evalSpec, err = spec.Load(path); err != nil {
					return err
				}
			}
			code, err := run.Exec(s.cmd.Context(), evalSpec, o, run.Command{Args: args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
			if err != nil {
				return err
			}
			return status(code)
		}),
	}
	addSandboxFlags(cmd)
	cmd.Flags().String("spec", "", "take the policy, limits, toolchains and env from this spec `file`")
	cmd.Flags().SetInterspersed(false)
	return cmd
}
