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

	asides sync.Mutex // held throughout each

	mu       sync.Mutex
	status   string // on the screen now, unless there is an aside
	inAside  bool
	deferred []byte // the notes that came during it
}

// NewProgress writes to w, a terminal of the given width or, with 0, a log.
// With quiet, it prints notes and no status. Callers may hold a lease, so w must not block.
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
	if !p.inAside {
		_, _ = io.WriteString(p.w, eraseLine+p.status)
	}
}

const eraseLine = "\r\x1b[K"

// Note prints a line that stays.
func (p *Progress) Note(format string, args ...any) {
	line := PlainLines(fmt.Sprintf(format, args...)) + "\n"
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.inAside:
		p.deferred = append(p.deferred, line...)
	case p.status != "":
		_, _ = io.WriteString(p.w, eraseLine+line+p.status)
	default:
		_, _ = io.WriteString(p.w, line)
	}
}

// Aside takes the status off the screen while print writes to the same terminal. As print
// may block for good, Status and Note do not wait for it: what they say appears afterwards.
func (p *Progress) Aside(print func() error) error {
	p.asides.Lock()
	defer p.asides.Unlock()
	p.beginAside()
	defer p.endAside()
	return print()
}

func (p *Progress) beginAside() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inAside = true
	if p.status != "" {
		_, _ = io.WriteString(p.w, eraseLine)
	}
}

func (p *Progress) endAside() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if text := string(p.deferred) + p.status; text != "" {
		_, _ = io.WriteString(p.w, text)
	}
	p.inAside, p.deferred = false, nil
}

// Clear removes the status for good.
func (p *Progress) Clear() {
	if p.width > 0 {
		p.Status("")
	}
}
