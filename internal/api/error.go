package api

import (
	"errors"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/report"
)

// Error says why a request was refused, or why a job has no outcome.
type Error struct {
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
	Cause   string `json:"cause"` // ByRequest or ByHost
	// Reason is set if the spec alone cannot be judged. In a suite, its candidates' records get it.
	Reason report.Reason `json:"reason,omitempty"`
}

// Whose fault an Error is.
const (
	ByRequest = "request"
	ByHost    = "host"
)

// ErrorOf prepares err for the wire.
func ErrorOf(err error) *Error {
	e := &Error{Message: err.Error(), Hint: fault.Hint(err), Cause: ByHost, Reason: ReasonOf(err)}
	if fault.IsUsage(err) {
		e.Cause = ByRequest
	}
	return e
}

// Err undoes ErrorOf.
func (e *Error) Err() error {
	if e.Cause == ByRequest {
		return reasoned{fault.Usage(e.Hint, "%s", e.Message), e.Reason}
	}
	return reasoned{fault.Host(e.Hint, "%s", e.Message), e.Reason}
}

// ReasonOf returns the Reason of an error that concerns one spec alone, or "".
func ReasonOf(err error) report.Reason {
	var refusal interface{ Reason() report.Reason }
	if errors.As(err, &refusal) {
		return refusal.Reason()
	}
	return ""
}

type reasoned struct {
	error
	reason report.Reason
}

func (r reasoned) Unwrap() error         { return r.error }
func (r reasoned) Reason() report.Reason { return r.reason }
