package language

import (
	"regexp"
	"strings"

	"github.com/kbench-dev/kbench/internal/problem"
)

var errorLine = regexp.MustCompile(`(?m)^.*(?:\b[eE]rror\b[: ]|undefined reference|multiple definition|cannot find).*$`)

// FirstError returns the first line of a compiler's or a linker's log that reports an error, or "".
func FirstError(log string) string { return errorLine.FindString(log) }

var exceptionLine = regexp.MustCompile(`(?m)^(?:error|[\w.]*(?:Error|Exception|Exit))\b.*$`)

// LastException returns the first line of the last exception in a log, or "". CUDA's
// errors go on for several lines of general advice.
func LastException(log string) string {
	if lines := exceptionLine.FindAllString(log, -1); len(lines) > 0 {
		return lines[len(lines)-1]
	}
	return ""
}

// CauseOfExit returns the line that says why a worker exited, or "" if its last line will do.
// A program in any language may be a script, which exits with 1 after an exception.
func CauseOfExit(o problem.Outcome) string {
	if o.Status != 1 {
		return ""
	}
	return LastException(o.Log)
}

// Relabel makes a log name the user's file, main, instead of its copy in the task, source.
func Relabel(log, source, main string) string {
	copied := regexp.MustCompile(`(?m)(^|from |File "|^error: )(?:\./|/kbench/artifact/source/)?` + regexp.QuoteMeta(source) + `([:("])`)
	return copied.ReplaceAllString(log, "${1}"+strings.ReplaceAll(main, "$", "$$")+"${2}")
}
