package blame

import "github.com/kbench-dev/kbench/internal/report"

// Step is what to do after an attempt.
type Step int

// The steps.
const (
	Conclude Step = iota
	Retry
	// ReplayAlone runs the last attempt's inputs with a copy of the reference in the
	// candidate's place. If that goes well, the verdict is Convicted.
	ReplayAlone
)

// disturbedTries is how often a timing that something else disturbed is tried in all.
const disturbedTries = 3

// Next is the retry policy of a timing. history has each attempt's setback, oldest first,
// and only the last may be nil. Next also returns the setback that stands so far.
func Next(history []*Setback) (Step, *Setback) {
	last := history[len(history)-1]
	switch {
	case last == nil:
		return Conclude, nil
	case last.IsTransient() && (len(history) == 1 || !history[len(history)-2].IsTransient()):
		return Retry, last
	case last.Kind == ReferenceFailedBeside:
		return ReplayAlone, last
	case last.Reason != report.Disturbed:
		return Conclude, last
	}
	var disturbed, slowed int
	for _, s := range history {
		if s.Reason == report.Disturbed {
			disturbed++
		}
		if s.Kind == ReferenceSlowedBeside {
			slowed++
		}
	}
	switch {
	case slowed == 2: // Once could be chance. Twice, with the reference well again each time, is not.
		return Conclude, tampered(last, last.Hint)
	case disturbed < disturbedTries:
		return Retry, last
	}
	return Conclude, last
}

// NextUntimed is the retry policy of a build, or of the spec's test: a second try if the machinery failed the first.
func NextUntimed(history []*Setback) (Step, *Setback) {
	last := history[len(history)-1]
	if len(history) == 1 && last.IsTransient() {
		return Retry, last
	}
	return Conclude, last
}

// Convicted blames the candidate for a failure of the reference that ReplayAlone did not repeat.
func Convicted(s *Setback) *Setback {
	return tampered(s, "it did so twice beside this candidate, and not without it")
}

func tampered(s *Setback, hint string) *Setback {
	return &Setback{Reason: report.Tampered, Message: s.Message, Hint: hint, Failure: s.Failure}
}

// Confirmed weighs a doubtful setback that has happened twice against that of a copy of the
// reference in the candidate's place, which may be nil.
func Confirmed(s, control *Setback) *Setback {
	if control == nil || control.Reason != report.Crashed && control.Reason != report.ReferenceFailed {
		return s
	}
	return &Setback{Reason: report.SandboxFailed, Message: s.Message + "; a copy of the reference now fails too: " + control.Message,
		Hint: "`kbench doctor` tests this host", Failure: s.Failure}
}
