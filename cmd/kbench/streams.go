package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// A write waits this long for its reader, which keeps the two streams in order on one terminal.
	writePatience = 50 * time.Millisecond
	// After a signal, a reader that takes less than a chunk in this time is given up.
	signalPatience = time.Second
	chunkBytes     = 32 << 10
	// maxUnreadProgress bounds the progress lines that wait for a reader, in bytes.
	maxUnreadProgress = 4 << 20
)

var errUnread = errors.New("the output is not being read")

// stream writes in the background, as a write to a full pipe or a paused terminal cannot be
// interrupted. Whoever waited in one would keep its lease, and could not obey a signal.
type stream struct {
	to        io.Writer
	signalled <-chan struct{}

	mu      sync.Mutex
	unread  []byte
	written int64
	drained chan struct{} // nil unless some is unread
	err     error         // nothing is written after one
}

func newStream(to io.Writer, signalled <-chan struct{}) *stream {
	return &stream{to: to, signalled: signalled}
}

// Write never waits for long, and keeps all that the reader has not taken. Its error may be that of an earlier write.
func (s *stream) Write(p []byte) (int, error) {
	if drained := s.add(p); drained != nil {
		select {
		case <-drained:
		case <-time.After(writePatience):
		}
	}
	if state := s.state(); state.err != nil {
		return 0, state.err
	}
	return len(p), nil
}

// add returns what to wait for, or nil if the reader is behind already.
func (s *stream) add(p []byte) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil || len(p) == 0 {
		return nil
	}
	s.unread = append(s.unread, p...)
	if s.drained != nil {
		return nil
	}
	s.drained = make(chan struct{})
	go s.drain()
	return s.drained
}

func (s *stream) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.unread) > 0 && s.err == nil {
		chunk := s.unread[:min(len(s.unread), chunkBytes)]
		s.mu.Unlock()
		n, err := s.to.Write(chunk)
		s.mu.Lock()
		s.unread, s.written = s.unread[n:], s.written+int64(n)
		if err != nil {
			s.err = err
		}
	}
	close(s.drained)
	s.unread, s.drained = nil, nil
}

type streamState struct {
	unread  int
	written int64
	drained <-chan struct{}
	err     error
}

func (s *stream) state() streamState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return streamState{len(s.unread), s.written, s.drained, s.err}
}

// flush waits until the reader has taken everything. After a signal, it waits only while the reader keeps reading.
func (s *stream) flush() error {
	for {
		before := s.state()
		if before.drained == nil || before.err != nil {
			return before.err
		}
		select {
		case <-before.drained:
			continue
		case <-s.signalled:
		}
		select {
		case <-before.drained:
		case <-time.After(signalPatience):
			s.giveUpAt(before.written)
		}
	}
}

func (s *stream) giveUpAt(written int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.written == written && s.err == nil {
		s.err = errUnread
	}
}

// lossy drops what comes while its stream's reader is far behind, and later says how much. It is for one caller at a time.
type lossy struct {
	stream  *stream
	dropped int // lines
}

func (l *lossy) Write(p []byte) (int, error) {
	if l.stream.state().unread > maxUnreadProgress {
		l.dropped += bytes.Count(p, []byte("\n"))
		return len(p), nil
	}
	if l.dropped > 0 {
		_, _ = fmt.Fprintf(l.stream, "warning: %d lines were dropped here, as they were not being read\n", l.dropped)
		l.dropped = 0
	}
	return l.stream.Write(p)
}
