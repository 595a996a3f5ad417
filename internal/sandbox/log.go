package sandbox

import (
	"fmt"
	"io"
	"sync"
)

// logEnd is how many bytes are kept of each end of a task's output.
const logEnd = 6 << 10

// taskLog counts a task's output and keeps its head and tail.
type taskLog struct {
	limit    int64
	exceeded func() // called, perhaps repeatedly, once the limit is passed

	mu         sync.Mutex
	total      int64
	head, tail []byte
}

// add returns the part of p that lies within the limit.
func (l *taskLog) add(p []byte) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	allowed := p[:max(0, min(int64(len(p)), l.limit-l.total))]
	l.total += int64(len(p))
	if l.total > l.limit {
		l.exceeded()
	}
	n := min(len(p), logEnd-len(l.head))
	l.head = append(l.head, p[:n]...)
	l.tail = append(l.tail, p[max(n, len(p)-logEnd):]...)
	if extra := len(l.tail) - logEnd; extra > 0 {
		l.tail = l.tail[:copy(l.tail, l.tail[extra:])]
	}
	return allowed
}

func (l *taskLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if omitted := l.total - int64(len(l.head)+len(l.tail)); omitted > 0 {
		return fmt.Sprintf("%s\n[%d bytes omitted]\n%s", l.head, omitted, l.tail)
	}
	return string(l.head) + string(l.tail)
}

// logStream feeds one of a task's streams to its log and, if set, to a copy.
type logStream struct {
	log    *taskLog
	copy   io.Writer
	broken func() // called if the copy fails
}

// Write never fails, because the shim cannot finish until its pipes are drained.
func (s logStream) Write(p []byte) (int, error) {
	if allowed := s.log.add(p); s.copy != nil {
		if _, err := s.copy.Write(allowed); err != nil {
			s.broken()
		}
	}
	return len(p), nil
}
