package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
)

const (
	maxTokenFileBytes = 1 << 20
	shortestSafeToken = 16
	tokenHint         = "write one `NAME TOKEN` on each line; `openssl rand -hex 32` makes a token"
)

var (
	tokenName  = regexp.MustCompile(`^[\w.@-]{1,64}$`)
	tokenValue = regexp.MustCompile(`^[!-~]+$`)
)

// Tokens are the secrets that admit callers over TCP.
type Tokens []token

type token struct {
	name string
	hash [sha256.Size]byte // of equal length, so that a comparison reveals nothing
}

func (ts Tokens) nameOf(secret string) (name string, known bool) {
	hash := sha256.Sum256([]byte(secret))
	for _, t := range ts {
		if subtle.ConstantTimeCompare(hash[:], t.hash[:]) == 1 {
			name, known = t.name, true
		}
	}
	return name, known
}

// ReadTokens reads lines of "NAME TOKEN", or of a token alone. A name may have several tokens. No message shows any part of a line.
func ReadTokens(path string, warn func(format string, args ...any)) (Tokens, error) {
	text, err := readTokenFile(path, warn)
	if err != nil {
		return nil, err
	}
	var tokens Tokens
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff"))
	for i, line := range strings.Split(lines, "\n") {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		secret := fields[len(fields)-1]
		t := token{name: fields[0], hash: sha256.Sum256([]byte(secret))}
		if len(fields) == 1 { // the name must not depend on the line, or an edit would give one caller another's jobs
			t.name = hex.EncodeToString(t.hash[:6])
		}
		_, repeated := tokens.nameOf(secret)
		switch {
		case len(fields) > 2:
			return nil, fault.Usage(tokenHint, "%s:%d: the line has more than a name and a token", path, i+1)
		case !tokenName.MatchString(t.name):
			return nil, fault.Usage(tokenHint, "%s:%d: a name is up to 64 letters, digits and . _ @ -", path, i+1)
		case !tokenValue.MatchString(secret):
			return nil, fault.Usage(tokenHint, "%s:%d: the token is not printable ASCII", path, i+1)
		case repeated:
			return nil, fault.Usage("give each caller a token of its own", "%s:%d: an earlier line has the same token", path, i+1)
		case len(secret) < shortestSafeToken:
			warn("%s:%d: a token of under %d characters can be guessed", path, i+1, shortestSafeToken)
		}
		tokens = append(tokens, t)
	}
	if len(tokens) == 0 {
		return nil, fault.Usage(tokenHint, "%q has no token", path)
	}
	return tokens, nil
}

func readTokenFile(path string, warn func(format string, args ...any)) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", fault.Usage(tokenHint, "cannot read --token-file: %w", err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxTokenFileBytes+1))
	switch {
	case err != nil:
		return "", fault.Usage(tokenHint, "cannot read --token-file: %w", err)
	case len(text) > maxTokenFileBytes:
		return "", fault.Usage(tokenHint, "%q is over %d MiB", path, maxTokenFileBytes>>20)
	}
	if info, err := f.Stat(); err == nil && info.Mode().Perm()&0o006 != 0 {
		warn("any user can read or change %q; run `chmod 600` on it", path)
	}
	return string(text), nil
}
