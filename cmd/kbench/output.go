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

// stdout is standard output, with its errors explained.
type stdout struct{}

func (stdout) Write(p []byte) (int, error) {
	n, err := os.Stdout.Write(p)
	if errors.Is(err, syscall.EPIPE) {
		err = errReaderGone
	}
	return n, err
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
	return report.NewProgress(os.Stderr, terminalWidth(os.Stderr), quiet)
}
