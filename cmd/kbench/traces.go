package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/formats/sol"
	"github.com/kbench-dev/kbench/internal/report"
)

// runFormats are those of a report, and one that needs the problem as well as its records.
var runFormats = append(slices.Clone(report.Formats), sol.TraceFormat)

func addTimesFlag(cmd *cobra.Command) {
	cmd.Flags().String("sol-times", "", "print SOL scores, from a `file` of JSON lines with each workload's uuid, baseline_ms and sol_ms")
}

// newRunWriter returns what prints a batch's records.
func newRunWriter(s settings, format string, batch *shardedBatch) (report.Writer, error) {
	timesFile := s.GetString("sol-times")
	for flag, isUsed := range map[string]bool{"--format trace": format == sol.TraceFormat, "--sol-times": timesFile != ""} {
		if isUsed && batch.definition == nil {
			return nil, fault.Usage("remove it", "%s applies only to a SOL-ExecBench or FlashInfer-Bench definition", flag)
		}
		if isUsed && s.GetBool("check-only") {
			return nil, fault.Usage("remove one of them", "%s needs times, and --check-only takes none", flag)
		}
	}
	writer := report.NewWriter(format, stdout{}, report.Style{Color: useColor(), Names: batch.Names})
	if format == sol.TraceFormat {
		writer = sol.TraceWriter{Problem: batch.definition, Out: stdout{}, Version: version(), Untraced: noteUntraced}
	}
	if timesFile == "" {
		return writer, nil
	}
	times, err := batch.definition.ReadTimes(timesFile)
	return scoring{writer, times}, err
}

func noteUntraced(r report.Record) {
	// Progress lines are set aside while a record is printed, so this goes past them.
	_, _ = fmt.Fprintf(standardError, "note: %s has no trace, as it could not be evaluated (%s): %s\n",
		report.Plain(r.Candidate), report.Plain(string(r.Reason)), report.Plain(r.Message))
}

// scoring adds SOL scores to the records that it passes on.
type scoring struct {
	report.Writer
	times sol.Times
}

func (s scoring) Add(r report.Record) error { return s.Writer.Add(s.times.Score(r)) }
