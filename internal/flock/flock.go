// Package flock takes advisory locks that the kernel releases when their holder dies.
package flock

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Mode is Shared or Exclusive.
type Mode int

// The modes.
const (
	Shared    Mode = unix.LOCK_SH
	Exclusive Mode = unix.LOCK_EX
)

func lock(f *os.File, how int) error {
	for {
		if err := unix.Flock(int(f.Fd()), how); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// Try reports whether it locked f without waiting.
func Try(f *os.File, mode Mode) bool { return lock(f, int(mode)|unix.LOCK_NB) == nil }

// Wait locks f. It sleeps in the kernel, so waiting disturbs nobody's timing.
// If it fails, it closes f.
func Wait(ctx context.Context, f *os.File, mode Mode) error {
	locked := make(chan error, 1)
	go func() { locked <- lock(f, int(mode)) }()
	select {
	case err := <-locked:
		if err != nil {
			_ = f.Close()
		}
		return err
	case <-ctx.Done():
		go func() { <-locked; _ = f.Close() }()
		return context.Cause(ctx)
	}
}

// Open creates path if need be and locks it. Closing the file unlocks it.
func Open(ctx context.Context, path string, mode Mode) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := Wait(ctx, f, mode); err != nil {
		return nil, err
	}
	return f, nil
}
