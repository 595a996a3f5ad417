package main

import (
	"cmp"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/store"
)

func newReport() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report DIR...",
		Short: "Render stored results, or merge those of several shards",
		Long: `Render what kbench run --out stored. A DIR may also be a file of JSON lines.
Several are merged, if they are of the same spec. This needs no root.

The status is 0 once the report is rendered, unless --require asks for more.`,
		Example: "  kbench report results --format html > report.html\n  kbench report results/shard-* --require any",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name a folder of results")
			}
			return nil
		},
		RunE: renderStored,
	}
	addFormatFlag(cmd, report.Formats)
	addGitHubFlag(cmd)
	cmd.Flags().String("require", "nothing", "what must be kept for status 0: any, all or nothing")
	cmd.Flags().Bool("suite", false, "merge runs of different specs, such as the shards of a KernelBench run")
	cmd.Flags().BoolP("quiet", "q", false, "do not warn of missing shards or repeated candidates")
	choices(cmd, "require", report.Requirements...)
	return cmd
}

func renderStored(cmd *cobra.Command, paths []string) error {
	s, err := loadSettings(cmd)
	if err != nil {
		return err
	}
	// In the config file, these two are meant for `kbench run`.
	s.Set("require", cmp.Or(s.explicit("require"), "nothing"))
	s.Set("quiet", s.explicit("quiet"))
	require, requireErr := s.oneOf("require", report.Requirements)
	format, formatErr := s.oneOf("format", report.Formats)
	if err := cmp.Or(requireErr, formatErr); err != nil {
		return err
	}
	merged, err := store.Merge(paths, s.GetBool("suite"))
	if err != nil {
		return err
	}
	for _, warning := range slices.Concat(merged.Gaps, merged.Notes) {
		if !s.GetBool("quiet") {
			newProgress(true).Note("warning: %s", report.Plain(warning))
		}
	}
	if len(merged.Records) == 0 {
		return fault.Usage("name every shard, or finish the run with `kbench run --resume`", "there are no records to report")
	}
	style := report.Style{Color: useColor(), Runs: merged.Runs}
	var tally report.Tally
	for _, r := range merged.Records {
		style.Names = append(style.Names, r.Candidate)
		tally.Count(r.Verdict)
	}
	writer := withGitHub(s, report.NewWriter(format, stdout{}, style))
	for _, r := range merged.Records {
		if err := writer.Add(r); err != nil {
			return err
		}
	}
	tally.Errors += len(merged.Gaps) // a missing candidate is as undecided as one that failed to run
	if err := writer.Close(); err != nil {
		return err
	}
	return conclude(tally, require)
}
