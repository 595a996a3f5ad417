package language

import (
	"regexp"
	"strings"

	"github.com/kbench-dev/kbench/internal/spec"
)

var errorLine = regexp.MustCompile(`(?m)^.*(?:\berror\b[: ]|undefined reference|multiple definition|cannot find).*$`)

// Relabel makes a build's log name the user's file instead of its copy in the task.
func Relabel(s *spec.Spec, log, main string) string {
	copied := regexp.MustCompile(`(?m)(^|from )(?:\./)?` + regexp.QuoteMeta(s.Source) + `([:(])`)
	return copied.ReplaceAllString(log, "${1}"+strings.ReplaceAll(main, "$", "$$")+"${2}")
}

// Diagnose returns the line of a failed build's log that best says why, or "".
func Diagnose(s *spec.Spec, log string) string {
	if strings.Contains(log, "required symbol `"+s.Entry+"' not defined") {
		return "the entry is not defined; it must be " + Signature(s) + ", and not static"
	}
	if strings.Contains(log, "required symbol `"+s.Prepare+"' not defined") {
		return "the prepare function " + s.Prepare + " is not defined"
	}
	return errorLine.FindString(log)
}
