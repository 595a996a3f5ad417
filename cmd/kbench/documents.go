package main

import (
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/schemas"
)

func newSchema() *cobra.Command {
	return &cobra.Command{
		Use:       "schema spec|policy|record",
		Short:     "Print a JSON Schema, for an editor or a validator",
		Example:   "  kbench schema spec > kbench.schema.json",
		ValidArgs: schemas.Names,
		Args:      cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			text, ok := schemas.Text(args[0])
			if !ok {
				return fault.Usage("use spec, policy or record", "unknown schema %q", args[0])
			}
			return printf("%s", text)
		},
	}
}

// newMan is for packagers. The pages' date is $SOURCE_DATE_EPOCH, if that is set.
func newMan() *cobra.Command {
	return &cobra.Command{
		Use:    "man DIR",
		Short:  "Write the man pages into a folder",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cmd.Root().DisableAutoGenTag = true
			err := os.MkdirAll(args[0], 0o755)
			if err == nil {
				err = doc.GenManTree(cmd.Root(), &doc.GenManHeader{Section: "1", Source: "kbench", Manual: "kbench manual"}, args[0])
			}
			if err != nil {
				return fault.Usage("name a folder that you can write to", "cannot write the man pages: %w", err)
			}
			return nil
		},
	}
}
