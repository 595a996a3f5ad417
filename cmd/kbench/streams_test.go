package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestAStreamKeepsWhatItsReaderHasNotTaken(t *testing.T) {
	r, w := io.Pipe()
	s, want := newStream(w, nil), ""
	for i := range 100 {
		line := fmt.Sprintln(i, strings.Repeat("x", 1000))
		if _, err := io.WriteString(s, line); err != nil {
			t.Fatal(err)
		}
		want += line
	}
	go func() { w.CloseWithError(s.flush()) }()
	if got, err := io.ReadAll(r); err != nil || string(got) != want {
		t.Errorf("%d of %d bytes: %v", len(got), len(want), err)
	}
	_, _ = io.WriteString(s, "more")
	if err := s.flush(); !errors.Is(err, io.ErrClosedPipe) {
		t.Error(err)
	}
}

func TestASignalEndsTheWaitForAReader(t *testing.T) {
	r, w := io.Pipe()
	defer func() { _ = r.Close() }()
	signalled := make(chan struct{})
	close(signalled)
	s := newStream(w, signalled)
	go func() { _, _ = io.CopyN(io.Discard, r, 10*chunkBytes) }()
	_, _ = s.Write(make([]byte, 10*chunkBytes))
	if err := s.flush(); err != nil {
		t.Error("a reader that reads was given up:", err)
	}
	_, _ = io.WriteString(s, "unread")
	if err := s.flush(); !errors.Is(err, errUnread) {
		t.Error(err)
	}
}

func TestUnreadProgressIsBounded(t *testing.T) {
	r, w := io.Pipe()
	l := &lossy{stream: newStream(w, nil)}
	for range 10 {
		_, _ = fmt.Fprintln(l, strings.Repeat("x", maxUnreadProgress/4))
	}
	go func() {
		_ = l.stream.flush()
		_, _ = fmt.Fprintln(l, "last")
		w.CloseWithError(l.stream.flush())
	}()
	got, err := io.ReadAll(r)
	if rest := strings.ReplaceAll(string(got), "x", ""); err != nil || rest != "\n\n\n\nwarning: 6 lines were dropped here, as they were not being read\nlast\n" {
		t.Errorf("%q, %v", rest, err)
	}
}
