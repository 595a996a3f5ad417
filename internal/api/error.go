package api

import "github.com/kbench-dev/kbench/internal/fault"

// Error says why a request was refused, or why a job has no outcome.
type Error struct {
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
	Cause   string `json:"cause"` // ByRequest or ByHost
}

// Whose fault an Error is.
const (
	ByRequest = "request"
	ByHost    = "host"
)

// ErrorOf prepares err for the wire.
func ErrorOf(err error) *Error {
	e := &Error{Message: err.Error(), Hint: fault.Hint(err), Cause: ByHost}
	if fault.IsUsage(err) {
		e.Cause = ByRequest
	}
	return e
}

// Err undoes ErrorOf.
func (e *Error) Err() error {
	if e.Cause == ByRequest {
		return fault.Usage(e.Hint, "%s", e.Message)
	}
	return fault.Host(e.Hint, "%s", e.Message)
}
