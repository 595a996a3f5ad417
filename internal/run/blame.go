package run

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// setback is why a candidate got no timing, with the blame settled.
type setback struct {
	reason    report.Reason
	message   string
	hint      string
	failure   report.Failure
	transient bool // a second try may go better
	accuses   bool // the reference was slow only while the candidate lived
	beside    bool // the reference failed while a candidate that could reach it lived
}

// asError is for a setback that stops a command. kind is fault.Usage or fault.Host.
func (s *setback) asError(kind func(hint, format string, args ...any) error) error {
	if s.failure.Log == nil {
		return kind(s.hint, "%s", s.message)
	}
	return kind(s.hint, "%s\n%s", s.message, strings.TrimSpace(*s.failure.Log))
}

func (s *setback) record(r *report.Record) {
	message := s.message
	if s.hint != "" {
		message += "; " + s.hint
	}
	r.Conclude(s.reason, report.Valid(message))
	r.Failure = &s.failure
	if s.reason.Verdict() == report.Reject {
		r.Correct = new(false)
	}
}

func (s *setback) withLog(log string) *setback {
	if log != "" {
		s.failure.Log = new(report.Valid(log))
	}
	return s
}

// ofReference turns what would reject a candidate into the reference's failure.
func (s *setback) ofReference() *setback {
	if s != nil && s.reason.Verdict() == report.Reject {
		s.reason, s.message = report.ReferenceFailed, "the reference failed: "+s.message
	}
	return s
}

func hostSetback(stage string, err error) *setback {
	return &setback{reason: report.SandboxFailed, message: err.Error(), hint: fault.Hint(err), failure: report.Failure{Stage: stage}, transient: true}
}

// exceeded explains a limit, and names the key that raises it. stage is "build" or "run".
func exceeded(limit, stage string, l policy.Limits) *setback {
	key := "limits." + stage + "." + limit
	s := &setback{reason: report.LimitExceeded, hint: "raise " + key + " if it needs more", failure: report.Failure{Limit: &key}}
	switch limit {
	case problem.LimitMemory:
		s.reason, s.message = report.OutOfMemory, fmt.Sprintf("killed for using more than %s of memory", l.Memory)
	case problem.LimitTimeout:
		s.reason, s.message = report.Timeout, fmt.Sprintf("still running after %s", l.Timeout)
	case problem.LimitPids:
		s.message = fmt.Sprintf("tried to have more than %d processes and threads", l.Pids)
	case problem.LimitDisk:
		s.message = fmt.Sprintf("filled its workspace of %s", l.Disk)
	case problem.LimitLog:
		s.message = fmt.Sprintf("printed more than %s", l.Log)
	}
	return s
}

func describeExit(status int) string {
	if name := unix.SignalName(syscall.Signal(status - 128)); status > 128 && name != "" {
		return fmt.Sprintf("died of %s (%s)", name, syscall.Signal(status-128))
	}
	return fmt.Sprintf("exited with status %d", status)
}

// blameWorker combines the verifier's finding about a worker, which may be nil,
// with how its task ended. It returns nil if neither shows anything wrong.
func blameWorker(found *verifier.Fault, o problem.Outcome, limits policy.Limits) *setback {
	failure := report.Failure{Stage: report.StageTiming}
	if found != nil {
		failure = found.Failure
	}
	where := "while loading"
	if failure.Case != nil {
		where = "in case " + *failure.Case
	}
	var s *setback
	switch {
	case o.Err != nil:
		return hostSetback(failure.Stage, o.Err)
	case o.Exceeded != "":
		s = exceeded(o.Exceeded, "run", limits)
		failure = report.Failure{Stage: failure.Stage, Case: failure.Case, Limit: s.failure.Limit}
	case found == nil:
		return nil
	case found.Reason == report.Crashed:
		s = &setback{reason: report.Crashed, message: describeExit(o.Status) + " " + where}
		line := lastLine(o.Log)
		if o.Status == 1 { // as Python exits
			line = cmp.Or(report.Clip(language.LastException(o.Log), 200), line)
		}
		if line != "" {
			s.message += ": " + line
		}
	case found.Reason == report.Timeout:
		s = &setback{reason: report.Timeout, message: fmt.Sprintf("gave no answer within %s %s", found.Message, where),
			hint: "raise " + *failure.Limit + " if it needs more"}
		if *failure.Limit == "limits.build.timeout" {
			s.hint += " (it covers each case's first calls, and limits.run.timeout the rest)"
		}
	default:
		s = &setback{reason: found.Reason, message: report.Clip(found.Message, 1500)}
		if failure.Case != nil && !strings.Contains(s.message, *failure.Case) {
			s.message += ", " + where
		}
	}
	if failure.Stage == report.StageStart { // no code under test has run yet
		s = hostSetback(failure.Stage, fault.Host(s.hint, "the runner did not start: %s", strings.Replace(s.message, " "+where, "", 1)))
	}
	s.failure = failure
	return s.withLog(o.Log)
}

func lastLine(log string) string {
	log = strings.TrimSpace(log)
	return report.Clip(log[strings.LastIndexByte(log, '\n')+1:], 200)
}

// findingAbout returns err if it is the verifier's finding about a worker on that side.
func findingAbout(side problem.Side, err error) *verifier.Fault {
	if f, ok := errors.AsType[*verifier.Fault](err); ok && f.Side == side && f.Reason.Verdict() == report.Reject {
		return f
	}
	return nil
}
