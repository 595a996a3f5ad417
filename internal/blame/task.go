package blame

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// Limit explains an exceeded limit, and names the key that raises it. stage is "setup", "build" or "run".
func Limit(limit, stage string, l policy.Limits) *Setback {
	key := "limits." + stage + "." + limit
	s := &Setback{Reason: report.LimitExceeded, Hint: "raise " + key + " if it needs more", Failure: report.Failure{Limit: &key}}
	switch limit {
	case problem.LimitMemory:
		s.Reason, s.Message = report.OutOfMemory, fmt.Sprintf("killed for using more than %s of memory", l.Memory)
	case problem.LimitTimeout:
		s.Reason, s.Message = report.Timeout, fmt.Sprintf("still running after %s", l.Timeout)
	case problem.LimitPids:
		s.Message = fmt.Sprintf("tried to have more than %d processes and threads", l.Pids)
	case problem.LimitDisk:
		s.Message = fmt.Sprintf("filled its workspace of %s", l.Disk)
	case problem.LimitLog:
		s.Message = fmt.Sprintf("printed more than %s", l.Log)
	}
	return s
}

// DescribeExit completes a sentence about a task that ended with status.
func DescribeExit(status int) string {
	if name := unix.SignalName(syscall.Signal(status - 128)); status > 128 && name != "" {
		return fmt.Sprintf("died of %s (%s)", name, syscall.Signal(status-128))
	}
	return describeStatus(status)
}

func describeStatus(status int) string { return fmt.Sprintf("exited with status %d", status) }

// LastLine returns the end of a log, short enough for a message.
func LastLine(log string) string {
	log = strings.TrimSpace(log)
	return report.Clip(log[strings.LastIndexByte(log, '\n')+1:], 200)
}

// End is how a task ended.
type End struct {
	Outcome problem.Outcome
	// Cause is the line of the log that says why, if the task's language can tell.
	Cause string
}

// Build explains a build task that failed, or returns nil.
func Build(end End, limits policy.Limits) *Setback {
	o := end.Outcome
	switch {
	case o.Exceeded != "":
		s := Limit(o.Exceeded, "build", limits)
		s.Message, s.Failure.Stage = "build: "+s.Message, report.StageBuild
		return s.withLog(o.Log)
	case o.Status != 0:
		s := BuildFailed(cmp.Or(end.Cause, "the build "+DescribeExit(o.Status)), o.Log)
		if end.Cause == "" || o.Status >= cannotExecute || hostTrouble.MatchString(o.Log) {
			s.Kind = Doubtful
		}
		return s
	}
	return nil
}

// A shell's statuses for a command that could not run. Those above are for signals.
const (
	cannotExecute = 126
	notFound      = 127
)

// hostTrouble matches what tools say when their own files or processes are taken away.
// A candidate can say the same, so a match only leads to a closer look.
var hostTrouble = regexp.MustCompile(`(?i)no such file|: not found|cannot (execute|find|open|allocate)|permission denied|` +
	`input/output error|stale (nfs )?file handle|not connected|temporarily unavailable|shared libraries|` +
	`internal (compiler )?error|\bkilled\b|signal terminated|(with|to|by) signal|bus error|no module named '(torch|numpy|encodings)`)

// ToolchainBroken is a candidate's failed build, when that of the reference now fails too.
func ToolchainBroken(reference *Setback) *Setback {
	if reference.Reason.Verdict() == report.Error {
		return reference
	}
	return &Setback{Reason: report.SandboxFailed, Message: "the toolchain no longer builds the reference: " + reference.Message,
		Hint: "mend it, and run again with --resume", Failure: reference.Failure}
}

// BuildFailed is a build that left no usable artifact.
func BuildFailed(message, log string) *Setback {
	s := &Setback{Reason: report.BuildFailed, Message: report.Clip(message, 500), Failure: report.Failure{Stage: report.StageBuild}}
	return s.withLog(log)
}

// FalseStart explains a runner that ended before it could be given any code under test.
func FalseStart(end End, limits policy.Limits) *Setback {
	return worker(&verifier.Fault{Reason: report.Crashed, Failure: report.Failure{Stage: report.StageStart}}, end, limits)
}

// worker combines the verifier's finding about a worker, which may be nil, with how
// its task ended. It returns nil if neither shows anything wrong.
func worker(found *verifier.Fault, end End, limits policy.Limits) *Setback {
	o, failure := end.Outcome, report.Failure{Stage: report.StageTiming}
	if found != nil {
		failure = found.Failure
	}
	ending := DescribeExit(o.Status)
	// An admin or an OOM daemon sends these signals, and a runner cannot execute what has vanished.
	doubtful := slices.Contains([]int{128 + int(unix.SIGKILL), 128 + int(unix.SIGTERM), cannotExecute, notFound}, o.Status)
	if log, isOwn := strings.CutSuffix(o.Log, problem.OwnStatus); isOwn {
		o.Log, ending, doubtful = log, describeStatus(o.Status), false
	}
	where := "while loading"
	if failure.Case != nil {
		where = "in case " + *failure.Case
	}
	var s *Setback
	switch {
	case o.Err != nil:
		return Host(failure.Stage, o.Err)
	case o.Exceeded != "":
		s = Limit(o.Exceeded, "run", limits)
		failure = report.Failure{Stage: failure.Stage, Case: failure.Case, Limit: s.Failure.Limit}
	case found == nil:
		return nil
	case found.Reason == report.Crashed:
		s = &Setback{Reason: report.Crashed, Message: ending + " " + where}
		if line := cmp.Or(report.Clip(end.Cause, 200), LastLine(o.Log)); line != "" {
			s.Message += ": " + line
		}
		if doubtful {
			s.Kind = Doubtful
		}
	case found.Reason == report.Timeout:
		s = &Setback{Reason: report.Timeout, Message: fmt.Sprintf("gave no answer within %s %s", found.Message, where),
			Hint: "raise " + *failure.Limit + " if it needs more"}
		if *failure.Limit == "limits.build.timeout" {
			s.Hint += " (it covers each case's first calls, and limits.run.timeout the rest)"
		}
	default:
		s = &Setback{Reason: found.Reason, Message: report.Clip(found.Message, 1500)}
		if failure.Case != nil && !strings.Contains(s.Message, *failure.Case) {
			s.Message += ", " + where
		}
	}
	if failure.Stage == report.StageStart { // no code under test has run yet
		s = Host(failure.Stage, fault.Host(s.Hint, "the runner did not start: %s", strings.Replace(s.Message, " "+where, "", 1)))
	}
	s.Failure = failure
	return s.withLog(o.Log)
}
