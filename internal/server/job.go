package server

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"go.opentelemetry.io/otel/trace"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/report"
)

// key stands for a caller's id. Users' text never becomes a file's name.
type key [16]byte

func keyOf(caller, id string) key {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", caller, id))
	return key(sum[:len(key{})])
}

func (k key) String() string { return hex.EncodeToString(k[:]) }

// ticket is what is stored with a job's request, and later with its answer.
type ticket struct {
	Caller      string    `json:"caller"`
	ID          string    `json:"id"`
	Digest      string    `json:"sha256"` // of the request
	Accepted    time.Time `json:"accepted"`
	Traceparent string    `json:"traceparent,omitempty"`
}

func (t ticket) key() key { return keyOf(t.Caller, t.ID) }

// job is an unfinished job. Its request stays on disk until it runs.
type job struct {
	ticket
	size int64 // of the request
	span trace.Span

	// Queue.mu guards these two.
	state api.State
	stop  context.CancelFunc // nil until it runs

	finished chan struct{}
	answer   api.Job // set before finished is closed
}

func newJob(t ticket, size int64) *job {
	return &job{ticket: t, size: size, state: api.Queued, finished: make(chan struct{})}
}

func checkID(id string) error {
	if id == "" || len(id) > maxIDBytes || !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl) {
		return fault.Usage(fmt.Sprintf("use 1 to %d bytes of UTF-8 with no control characters, such as a UUID", maxIDBytes), "%.64q cannot be a job's id", id)
	}
	return nil
}

var modes = []api.Mode{api.Evaluate, api.Build, api.Check, api.Describe}

// encode gives the same bytes for the same content, however its JSON was written.
func encode(r api.Request) (text []byte, digest string, err error) {
	if r.Mode == "" {
		r.Mode = api.Evaluate
	}
	if !slices.Contains(modes, r.Mode) {
		return nil, "", fault.Usage("use evaluate, build, check or describe", "unknown mode %.64q", r.Mode)
	}
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(r); err != nil {
		return nil, "", err
	}
	sum := sha256.Sum256(buffer.Bytes())
	return buffer.Bytes(), hex.EncodeToString(sum[:]), nil
}

// answerOf turns what a Judge returned into a final api.Job.
func answerOf(id string, outcome api.Outcome, err error) api.Job {
	if err != nil {
		return api.Job{ID: id, State: api.Failed, Outcome: api.Outcome{Notes: outcome.Notes}, Error: api.ErrorOf(err)}
	}
	if outcome.Record != nil {
		r := *outcome.Record // the record's schema wants lists here, even empty ones
		r.Warnings, r.Cases = append([]string{}, r.Warnings...), append([]report.Case{}, r.Cases...)
		outcome.Record = &r
	}
	return api.Job{ID: id, State: api.Done, Outcome: outcome}
}

func summary(answer api.Job) string {
	if hasVerdict(answer) {
		return fmt.Sprintf("%s (%s)", answer.Record.Verdict, answer.Record.Reason)
	}
	return string(answer.State)
}

// stands reports whether a final answer is the last word on its request. If not, sending the job again runs it again.
func stands(answer api.Job) bool {
	switch answer.State {
	case api.Done:
		return answer.Record == nil || answer.Record.Verdict != report.Error
	case api.Failed:
		return answer.Error != nil && answer.Error.Cause == api.ByRequest
	}
	return false
}
