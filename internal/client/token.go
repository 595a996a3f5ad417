package client

import (
	"io"
	"os"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
)

const maxTokenFile = 1 << 20

// ReadToken reads a file in the form of a server's own, with one line: a token, or a name and a token. No error shows its text.
func ReadToken(path string) (string, error) {
	const hint = "name a file that holds only your own token"
	f, err := os.Open(path)
	var text []byte
	if err == nil {
		defer f.Close()
		text, err = io.ReadAll(io.LimitReader(f, maxTokenFile))
	}
	if err != nil {
		return "", fault.Usage(hint, "cannot read --token-file: %w", err)
	}
	var tokens []string
	for _, line := range strings.FieldsFunc(strings.TrimPrefix(string(text), "\uFEFF"), func(r rune) bool { return r == '\n' || r == '\r' }) {
		switch fields := strings.Fields(line); {
		case len(fields) == 0 || strings.HasPrefix(fields[0], "#"):
		case len(fields) > 2:
			return "", fault.Usage(hint, "a line of %q has more than a name and a token", path)
		default:
			tokens = append(tokens, fields[len(fields)-1])
		}
	}
	if len(tokens) != 1 {
		return "", fault.Usage(hint, "%q holds %d tokens", path, len(tokens))
	}
	return tokens[0], nil
}
