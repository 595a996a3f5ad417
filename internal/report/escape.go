package report

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Valid replaces the bytes of s that are not UTF-8 with \xNN, so that distinct
// names stay distinct in JSON.
func Valid(s string) string { return escape(s, func(rune) bool { return true }) }

// Plain makes s safe to print as part of one line: it cannot move the cursor,
// reorder text, or be read by GitHub Actions as a command.
func Plain(s string) string {
	s = escape(strings.ReplaceAll(s, "\t", "    "), func(r rune) bool {
		return !unicode.IsControl(r) && !unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
	})
	s = strings.ReplaceAll(s, "##[", `##\[`)
	if trimmed := strings.TrimSpace(s); strings.HasPrefix(trimmed, "::") {
		s = strings.Replace(s, "::", `\::`, 1)
	}
	return s
}

// PlainLines is Plain for each line of s.
func PlainLines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Plain(line)
	}
	return strings.Join(lines, "\n")
}

func escape(s string, keep func(rune) bool) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1, size == 1 && !keep(r):
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case !keep(r):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// Clip shortens s to at most n bytes and an ellipsis.
func Clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n] + "..."
}
