package main

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/term"

	"github.com/kbench-dev/kbench/internal/report"
)

// errReaderGone ends a command quietly, as after `kbench run | head -1`.
var errReaderGone = errors.New("standard output is closed")

// The standard streams of the command line. kbench's other roles do not use them.
var (
	signalled      = make(chan struct{}) // closed by the first signal
	standardOutput = newStream(os.Stdout, signalled)
	standardError  = newStream(os.Stderr, signalled)
)

// stdout is standard output, with its errors explained. It waits for its reader, so no lease may depend on it.
type stdout struct{}

func (stdout) Write(p []byte) (int, error) {
	_, _ = standardOutput.Write(p) // flush returns its error too
	switch err := standardOutput.flush(); {
	case errors.Is(err, syscall.EPIPE):
		return 0, errReaderGone
	case err != nil:
		return 0, err
	}
	return len(p), nil
}

func printf(format string, args ...any) error {
	_, err := fmt.Fprintf(stdout{}, format, args...)
	return err
}

// terminalWidth returns 0 unless f is a terminal that understands escapes.
func terminalWidth(f *os.File) int {
	width, _, err := term.GetSize(int(f.Fd()))
	switch {
	case err != nil || os.Getenv("TERM") == "dumb":
		return 0
	case width == 0:
		return 80
	}
	return width
}

func useColor() bool { return terminalWidth(os.Stdout) > 0 && os.Getenv("NO_COLOR") == "" }

func newProgress(quiet bool) *report.Progress {
	return report.NewProgress(&lossy{stream: standardError}, terminalWidth(os.Stderr), quiet)
}
