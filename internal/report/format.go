package report

import "io"

// Formats lists the values of --format.
var Formats = PlainFormats

// PlainFormats are those that every command has.
var PlainFormats = []string{"text", "jsonl", "json"}

// Writer renders records as they come. Close ends the document.
type Writer interface {
	Add(Record) error
	Close() error
}

// Style adapts the text format to where it goes.
type Style struct {
	Color bool
	Names []string // the candidates to come, if known, to size the first column
}

// NewWriter returns a writer of one of Formats. It writes nothing until it is used.
func NewWriter(format string, w io.Writer, style Style) Writer {
	switch format {
	case "jsonl":
		return jsonLines{w}
	case "json":
		return &jsonArray{w: w}
	}
	return newText(w, style)
}

// Tally counts verdicts.
type Tally struct{ Kept, Rejected, Errors int }

// Count adds one verdict.
func (t *Tally) Count(v Verdict) {
	switch v {
	case Keep:
		t.Kept++
	case Reject:
		t.Rejected++
	default:
		t.Errors++
	}
}

// Total is the number of records.
func (t Tally) Total() int { return t.Kept + t.Rejected + t.Errors }

// Requirements lists the values of --require.
var Requirements = []string{"any", "all", "nothing"}

// Meets reports whether a requirement is met, and whether that is certain
// whatever the errors would have been.
func (t Tally) Meets(requirement string) (met, decided bool) {
	switch requirement {
	case "any":
		return t.Kept > 0, t.Kept > 0 || t.Errors == 0
	case "all":
		return t.Kept == t.Total(), t.Rejected > 0 || t.Errors == 0
	}
	return true, true
}
