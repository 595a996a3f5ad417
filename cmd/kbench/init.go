package main

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kbench-dev/kbench/examples"
	"github.com/kbench-dev/kbench/internal/spec"
)

func newInit() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write an example spec with its reference and candidates",
		Long: "Write an example into DIR, or into the working directory. A DIR named after an\n" +
			"example gets that example. No existing file is overwritten.",
		Example: "  kbench init demo\n  kbench init matmul\n  kbench init --example reduction my-kernel",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, name := append(args, ".")[0], cmd.Flag("example").Value.String()
			if !cmd.Flags().Changed("example") && slices.Contains(examples.Names(), filepath.Base(dir)) {
				name = filepath.Base(dir)
			}
			if err := examples.Write(name, dir); err != nil {
				return err
			}
			path := filepath.Join(dir, spec.FileName)
			if strings.ContainsAny(path, " \t'\"$&;()*?") {
				path = "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
			}
			return printf("Wrote the %s example. Evaluate it with:\n  sudo kbench run %s\n", name, path)
		},
	}
	cmd.Flags().String("example", "softmax", "one of "+strings.Join(examples.Names(), ", "))
	choices(cmd, "example", examples.Names()...)
	return cmd
}
