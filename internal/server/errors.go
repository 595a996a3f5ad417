package server

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
)

// What a Queue's errors may wrap. Any other is a fault.Usage or the host's.
var (
	ErrUnknown  = errors.New("no such job")
	ErrConflict = errors.New("the id belongs to a job with other content")
	ErrFull     = errors.New("the queue is full")
	ErrDraining = errors.New("the server is stopping")
)

const retryHint = "send it again after the time in Retry-After"

var errDraining = fault.Host("send the job again, to another server or after the restart", "%w", ErrDraining)

// refusal is an error that has its own HTTP status.
type refusal struct {
	error
	status int
}

func (r refusal) Unwrap() error { return r.error }

func refuse(status int, hint, format string, args ...any) error {
	if status == http.StatusTooManyRequests { // nothing is wrong with the request itself
		return refusal{fault.Host(hint, format, args...), status}
	}
	return refusal{fault.Usage(hint, format, args...), status}
}

// StatusOf returns the HTTP status for an error of this package.
func StatusOf(err error) int {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.status
	}
	switch {
	case errors.Is(err, ErrUnknown):
		return http.StatusNotFound
	case errors.Is(err, ErrConflict):
		return http.StatusConflict
	case errors.Is(err, ErrFull):
		return http.StatusTooManyRequests
	case fault.IsUsage(err):
		return http.StatusBadRequest
	}
	return http.StatusServiceUnavailable
}

// WriteError answers with err as an api.Error.
func WriteError(w http.ResponseWriter, err error) { WriteJSON(w, StatusOf(err), api.ErrorOf(err)) }

// marshalling bounds the answers that are being made, as thousands of polls can end at once.
var marshalling = make(chan struct{}, 4)

func marshalAnswer(value any) ([]byte, error) {
	marshalling <- struct{}{}
	defer func() { <-marshalling }()
	return json.Marshal(value)
}

// WriteJSON answers with value. It adds Retry-After to a 429 or a 503.
func WriteJSON(w http.ResponseWriter, status int, value any) {
	text, err := marshalAnswer(value)
	if err != nil {
		WriteError(w, err)
		return
	}
	release, err := reserveAnswer(w, len(text))
	if err != nil {
		WriteError(w, err)
		return
	}
	defer release()
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/json")
	allowTimeToWrite(w)
	w.WriteHeader(status)
	_, _ = w.Write(append(text, '\n')) // a caller that has left can ask again
}
