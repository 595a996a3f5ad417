// Package events writes events.jsonl: what ran, what it held and what it reached.
// Only the host writes there, and never a task's output, environment or URLs.
package events

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/owner"
)

// FileName is the log's name in a run's folder.
const FileName = "events.jsonl"

// Fields is what an event says besides its time and kind.
type Fields map[string]any

// Log is safe for concurrent use. A nil Log records nothing.
type Log struct {
	mu   sync.Mutex
	file *os.File
	err  error // the first failure; nothing is written after it
}

// Open appends to the log in dir, or returns nil if dir is "". The caller must Close it.
func Open(dir string) (*Log, error) {
	if dir == "" {
		return nil, nil
	}
	path := filepath.Join(dir, FileName)
	f, err := open(path)
	if err != nil {
		return nil, fault.Usage("remove it, or choose another --out", "cannot use %q as the audit log: %w", path, err)
	}
	return &Log{file: f}, nil
}

func open(path string) (*os.File, error) {
	if err := owner.MkdirAll(filepath.Dir(path)); err != nil {
		return nil, err
	}
	const flags = os.O_RDWR | os.O_APPEND | syscall.O_NOFOLLOW
	f, err := os.OpenFile(path, flags|os.O_CREATE|os.O_EXCL, 0o644)
	if err == nil {
		owner.Give(f)
	}
	if !errors.Is(err, fs.ErrExist) {
		return f, err
	}
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	if f, err = os.OpenFile(path, flags, 0); err != nil {
		return nil, err
	}
	// A line that a crash tore must not swallow the next one.
	last := []byte{'\n'}
	_, _ = f.ReadAt(last, info.Size()-1) // an empty log has no last byte
	if last[0] != '\n' {
		if _, err := f.WriteString("\n"); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return f, nil
}

// Record adds one line. It survives the death of this process, and is synced by Close.
func (l *Log) Record(event string, fields Fields) error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	line, _ := json.Marshal(struct { // neither can fail to encode
		Time  time.Time `json:"time"`
		Event string    `json:"event"`
	}{time.Now().UTC(), event})
	var rest []byte
	if rest, l.err = json.Marshal(fields); l.err != nil {
		return l.err
	}
	if len(fields) > 0 {
		line[len(line)-1] = ','
		line = append(line, rest[1:]...)
	}
	_, l.err = l.file.Write(append(line, '\n'))
	return l.err
}

// Close reports whether any event was lost.
func (l *Log) Close() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return errors.Join(l.err, l.file.Sync(), l.file.Close())
}
