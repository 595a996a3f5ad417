// Package fault attaches two things to an error: the fix to suggest, and whether
// the user's input or the host is at fault. Only main turns that into a status.
package fault

import (
	"errors"
	"fmt"
)

type hinted struct {
	error
	hint  string
	usage bool
}

func (h *hinted) Unwrap() error { return h.error }

// Usage reports a bad flag, spec or policy. The hint says what to change.
func Usage(hint, format string, args ...any) error {
	return &hinted{fmt.Errorf(format, args...), hint, true}
}

// Host reports that this machine cannot do what was asked. The hint says how to mend it.
func Host(hint, format string, args ...any) error {
	return &hinted{fmt.Errorf(format, args...), hint, false}
}

// IsUsage reports whether err came from Usage.
func IsUsage(err error) bool {
	h, ok := errors.AsType[*hinted](err)
	return ok && h.usage
}

// Hint returns the fix attached to err, or "".
func Hint(err error) string {
	if h, ok := errors.AsType[*hinted](err); ok {
		return h.hint
	}
	return ""
}

// Describe joins err and its hint on one line, for a record's message.
func Describe(err error) string {
	if hint := Hint(err); hint != "" {
		return err.Error() + "; " + hint
	}
	return err.Error()
}
