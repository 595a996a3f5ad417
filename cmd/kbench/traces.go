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
	if err := checkDefinitionFlags(s, format, batch.definition != nil); err != nil {
		return nil, err
	}
	return forDefinition(s, format, batch.definition, report.NewWriter(format, stdout{}, report.Style{Color: useColor(), Names: batch.Names}))
}

// checkDefinitionFlags refuses the flags that need a definition and its times, where either is missing.
func checkDefinitionFlags(s settings, format string, isDefinition bool) error {
	flag := "--sol-times"
	switch {
	case format == sol.TraceFormat:
		flag = "--format trace"
	case s.GetString("sol-times") == "":
		return nil
	}
	switch {
	case !isDefinition:
		return fault.Usage("remove it", "%s applies only to a SOL-ExecBench or FlashInfer-Bench definition", flag)
	case s.GetBool("check-only"):
		return fault.Usage("remove one of them", "%s needs times, and --check-only takes none", flag)
	}
	return nil
}

// forDefinition puts traces in the place of writer, and adds scores, as far as the flags ask for those.
func forDefinition(s settings, format string, definition *sol.Problem, writer report.Writer) (report.Writer, error) {
	if format == sol.TraceFormat {
		writer = sol.TraceWriter{Problem: definition, Out: stdout{}, Version: version(), Untraced: noteUntraced}
	}
	if s.GetString("sol-times") == "" {
		return writer, nil
	}
	times, err := definition.ReadTimes(s.GetString("sol-times"))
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
