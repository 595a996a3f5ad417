package language

import (
	"regexp"
	"strings"

	"github.com/kbench-dev/kbench/internal/spec"
)

var errorLine = regexp.MustCompile(`(?m)^.*(?:\b[eE]rror\b[: ]|undefined reference|multiple definition|cannot find).*$`)

var pythonError = regexp.MustCompile(`(?m)^(?:error|[\w.]*(?:Error|Exception|Exit))\b.*$`)

// PythonError returns the first line of the last exception in a log, or "". CUDA's errors go on for several lines of general advice.
func PythonError(log string) string {
	if lines := pythonError.FindAllString(log, -1); len(lines) > 0 {
		return lines[len(lines)-1]
	}
	return ""
}

// Relabel makes a log name the user's file instead of its copy in the task.
func Relabel(s *spec.Spec, log, main string) string {
	copied := regexp.MustCompile(`(?m)(^|from |File "|^error: )(?:\./|/kbench/artifact/source/)?` + regexp.QuoteMeta(s.Source) + `([:("])`)
	return copied.ReplaceAllString(log, "${1}"+strings.ReplaceAll(main, "$", "$$")+"${2}")
}

// Diagnose returns the line of a failed build's log that best says why, or "".
func Diagnose(s *spec.Spec, log string) string {
	if line := PythonError(log); s.Language == spec.PyTorch && line != "" && !strings.Contains(log, "CompileError") {
		return strings.TrimPrefix(line, "error: ")
	}
	if strings.Contains(log, "required symbol `"+s.Entry+"' not defined") {
		return "the entry is not defined; it must be " + Signature(s) + ", and not static"
	}
	if strings.Contains(log, "required symbol `"+s.Prepare+"' not defined") {
		return "the prepare function " + s.Prepare + " is not defined"
	}
	return errorLine.FindString(log)
}
