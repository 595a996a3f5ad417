package report

import (
	"fmt"
	"io"
	"sync"
)

// Progress says what is happening: on a terminal in one line that is rewritten,
// elsewhere in plain lines. It draws only when told, so it cannot disturb a timing.
// It is safe for concurrent use.
type Progress struct {
	w     io.Writer
	width int // of the terminal, or 0 if w is not one
	quiet bool

	mu     sync.Mutex
	status string // on the screen now
}

// NewProgress writes to w, a terminal of the given width or, with 0, a log.
// With quiet, it prints notes and no status.
func NewProgress(w io.Writer, width int, quiet bool) *Progress {
	return &Progress{w: w, width: width, quiet: quiet}
}

// Status replaces the last status.
func (p *Progress) Status(format string, args ...any) {
	if p.quiet {
		return
	}
	if p.width == 0 {
		p.Note(format, args...)
		return
	}
	line := []rune(Plain(fmt.Sprintf(format, args...)))
	for line = line[:min(len(line), p.width)]; columns(string(line)) >= p.width; {
		line = line[:len(line)-1]
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.status = string(line)
	_, _ = io.WriteString(p.w, eraseLine+p.status)
}

const eraseLine = "\r\x1b[K"

// Note prints a line that stays.
func (p *Progress) Note(format string, args ...any) {
	_ = p.Aside(func() error {
		_, err := fmt.Fprintln(p.w, PlainLines(fmt.Sprintf(format, args...)))
		return err
	})
}

// Aside takes the status off the screen while print writes to the same terminal.
func (p *Progress) Aside(print func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.status != "" {
		_, _ = io.WriteString(p.w, eraseLine)
		defer func() { _, _ = io.WriteString(p.w, p.status) }()
	}
	return print()
}

// Clear removes the status for good.
func (p *Progress) Clear() {
	if p.width > 0 {
		p.Status("")
	}
}
