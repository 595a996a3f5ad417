package candidate

import (
	"regexp"
	"strings"
)

// syntax is as much of a language as it takes to tell code from its comments and strings.
// Every language but Python is read like C.
type syntax struct {
	python  bool
	guessed bool // it is neither Python nor of C's family, so some of its comments may pass for code
}

var rawStringStart = regexp.MustCompile(`^R"(\w{0,16})\(`)

// skip returns the end of the comment or string that starts at text[at], or at if none does.
// It returns -1 for one that may span lines and never ends.
func (s syntax) skip(text string, at int) int {
	rest := text[at:]
	after := func(opener, closer string) int {
		n := strings.Index(rest[len(opener):], closer)
		if n < 0 {
			return -1
		}
		return at + len(opener) + n + len(closer)
	}
	switch c := rest[0]; {
	case s.python && (strings.HasPrefix(rest, `"""`) || strings.HasPrefix(rest, "'''")):
		return endOfString(text, at, rest[:3])
	case c == '"' || c == '\'':
		return endOfString(text, at, rest[:1])
	case s.python && c == '#', !s.python && strings.HasPrefix(rest, "//"):
		return endOfLine(text, at)
	case s.python:
		return at
	case strings.HasPrefix(rest, "/*"):
		return after("/*", "*/")
	case strings.HasPrefix(rest, "#if 0"):
		return after("#if 0", "#endif")
	case strings.HasPrefix(rest, `R"`):
		if m := rawStringStart.FindStringSubmatch(rest[:min(len(rest), 20)]); m != nil {
			return after(m[0], ")"+m[1]+`"`)
		}
	}
	return at
}

// endOfString lets a short string end with its line, as an apostrophe in prose would otherwise hide what follows.
func endOfString(text string, at int, quote string) int {
	for i := at + len(quote); i < len(text); i++ {
		switch {
		case text[i] == '\\':
			i++
		case strings.HasPrefix(text[i:], quote):
			return i + len(quote)
		case text[i] == '\n' && len(quote) == 1:
			return i
		}
	}
	if len(quote) == 1 {
		return len(text)
	}
	return -1
}

func endOfLine(text string, at int) int {
	if n := strings.IndexByte(text[at:], '\n'); n >= 0 {
		return at + n
	}
	return len(text)
}

// bare returns text with a space in place of each comment and string, up to the first that never ends.
func (s syntax) bare(text string) string {
	var b strings.Builder
	for at := 0; at < len(text); {
		switch end := s.skip(text, at); {
		case end < 0:
			return b.String() + text[at:]
		case end > at:
			b.WriteByte(' ')
			at = end
		default:
			b.WriteByte(text[at])
			at++
		}
	}
	return b.String()
}

// definition matches where bare code defines a name, and not where it only declares, imports or calls it.
func (s syntax) definition(name string) *regexp.Regexp {
	name = regexp.QuoteMeta(name)
	if s.python {
		return regexp.MustCompile(`(?m)^(?:(?:class|def)[ \t]+` + name + `\b|` + name + `[ \t]*(?::[^=\n]*)?=[^=])`)
	}
	const plain = `[^();{}]`
	const parameters = `\((?:` + plain + `|\((?:` + plain + `|\(` + plain + `*\))*\))*\)`
	return regexp.MustCompile(`\b` + name + `\s*` + parameters + `[\w\s:<>-]*\{`)
}
