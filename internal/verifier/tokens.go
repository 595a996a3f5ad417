package verifier

import (
	"bytes"
	"fmt"

	"github.com/kbench-dev/kbench/internal/tensor"
	"github.com/kbench-dev/kbench/internal/tokens"
)

// tokenStream is a stream whose positions count tokens, and not bytes.
type tokenStream struct{ stream }

func (tokenStream) firstMismatch(got, want []byte, tolerance tensor.Tolerance) int {
	return tokens.FirstMismatch(got, want, tolerance)
}

func (s tokenStream) locate(index int) string { return fmt.Sprintf("token %d of %s", index+1, s.name) }

func (tokenStream) format(data []byte, index int) string {
	const shown = 40
	token, _ := tokens.At(data, index)
	switch {
	case len(token) == 0:
		return "its end"
	case len(token) > shown:
		return fmt.Sprintf("%q...", token[:shown])
	}
	return fmt.Sprintf("%q", token)
}

func (tokenStream) summarize(got, want []byte, index int, _ tensor.Tolerance) (string, *tensor.Tolerance) {
	_, offset := tokens.At(got, index)
	line := bytes.Count(got[:offset], []byte("\n")) + 1
	return fmt.Sprintf("that is on line %d, and it printed %d tokens for %d", line, tokens.Count(got), tokens.Count(want)), nil
}
