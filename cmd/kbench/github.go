package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/kbench-dev/kbench/internal/report"
)

func addGitHubFlag(cmd *cobra.Command) {
	cmd.Flags().Bool("no-github", false, "in GitHub Actions, write no summary, annotations or outputs")
}

// withGitHub makes w also publish its records to the workflow step that kbench runs in, if any.
func withGitHub(s settings, w report.Writer) report.Writer {
	if os.Getenv("GITHUB_ACTIONS") != "true" || s.GetBool("no-github") {
		return w
	}
	return &stepWriter{Writer: w}
}

type stepWriter struct {
	report.Writer
	records []report.Record
}

func (w *stepWriter) Add(r report.Record) error {
	w.records = append(w.records, r)
	return w.Writer.Add(r)
}

// Close only warns if the step's files cannot be written: the verdicts stand all the same.
func (w *stepWriter) Close() error {
	closeErr := w.Writer.Close()
	step := report.GitHub{Log: standardError, Summary: os.Getenv("GITHUB_STEP_SUMMARY"),
		Output: os.Getenv("GITHUB_OUTPUT"), Workspace: os.Getenv("GITHUB_WORKSPACE")}
	if err := step.Publish(w.records); err != nil {
		_, _ = fmt.Fprintln(standardError, "warning: cannot write to the workflow step: "+report.Plain(err.Error()))
	}
	return closeErr
}
