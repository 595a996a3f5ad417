package intake

import (
	"slices"
	"strings"
	"sync"

	"github.com/kbench-dev/kbench/internal/report"
)

// Bounds on what is kept of the notes about one spec.
const (
	maxNotes     = 64
	maxNoteBytes = 16 << 10
)

// notes collects what a local run would have printed about a spec. It is safe for concurrent use.
type notes struct {
	mu    sync.Mutex
	lines []string
}

func (n *notes) progress() *report.Progress { return report.NewProgress(n, 0, true) }

// Write takes one note.
func (n *notes) Write(p []byte) (int, error) {
	note := report.Clip(strings.TrimSuffix(string(p), "\n"), maxNoteBytes)
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.lines) < maxNotes && !slices.Contains(n.lines, note) {
		n.lines = append(n.lines, note)
	}
	return len(p), nil
}

func (n *notes) all() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.lines)
}
