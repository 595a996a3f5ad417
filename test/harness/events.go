package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Event is a line of the audit log.
type Event = map[string]any

// Log is a run's audit log.
type Log []Event

// ReadLog reads the audit log in a results folder.
func ReadLog(dir string) (Log, error) {
	text, err := os.ReadFile(filepath.Join(dir, "events.jsonl"))
	var log Log
	for line := range strings.Lines(string(text)) {
		var e Event
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			return nil, err
		}
		log = append(log, e)
	}
	return log, err
}

// Kind returns the events of one kind.
func (l Log) Kind(kind string) Log {
	return slices.DeleteFunc(slices.Clone(l), func(e Event) bool { return e["event"] != kind })
}

// Span is the life of a task or a lease, with the event that began it.
type Span struct {
	Event    Event
	From, To time.Time
}

// Seconds is its length.
func (s Span) Seconds() float64 { return s.To.Sub(s.From).Seconds() }

// Tasks returns the finished tasks that have a role.
func (l Log) Tasks(role string) []Span {
	return l.spans("task_start", "task_end", "task", "role", role)
}

// Leases returns the released leases whose purpose starts with a word.
func (l Log) Leases(purpose string) []Span {
	return l.spans("lease_acquired", "lease_released", "lease", "purpose", purpose)
}

func (l Log) spans(begin, end, id, field, prefix string) (spans []Span) {
	when := func(e Event) time.Time {
		t, _ := time.Parse(time.RFC3339Nano, fmt.Sprint(e["time"]))
		return t
	}
	ends := map[any]time.Time{}
	for _, e := range l.Kind(end) {
		ends[e[id]] = when(e)
	}
	for _, e := range l.Kind(begin) {
		if to, ended := ends[e[id]]; ended && strings.HasPrefix(fmt.Sprint(e[field]), prefix) {
			spans = append(spans, Span{e, when(e), to})
		}
	}
	return spans
}

// BuildsUnderLease counts the builds that ran on a CPU while it was leased for timing.
// Without spare cores, that is every build that overlaps such a lease.
func (l Log) BuildsUnderLease() (n int) {
	for _, build := range l.Tasks("build") {
		for _, held := range l.Leases("timing") {
			shared := slices.ContainsFunc(build.Event["cpus"].([]any), func(cpu any) bool {
				return slices.Contains(held.Event["resources"].([]any), any(fmt.Sprint("cpu", cpu)))
			})
			if shared && build.From.Before(held.To) && held.From.Before(build.To) {
				n++
			}
		}
	}
	return n
}
