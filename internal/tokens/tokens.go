// Package tokens compares two texts as words and numbers, whatever white space lies between them.
package tokens

import (
	"bytes"

	"github.com/kbench-dev/kbench/internal/tensor"
)

// FirstMismatch returns the index of the first token that differs or that one text lacks, or -1.
func FirstMismatch(got, want []byte, tolerance tensor.Tolerance) int {
	if bytes.Equal(got, want) {
		return -1
	}
	for index := 0; ; index++ {
		var g, w []byte
		g, got = next(got)
		w, want = next(want)
		if len(g) == 0 && len(w) == 0 {
			return -1
		}
		if !bytes.Equal(g, w) && !areCloseNumbers(g, w, tolerance) {
			return index
		}
	}
}

// At returns a token, which is empty past the last, and its offset in the text.
func At(text []byte, index int) (token []byte, offset int) {
	rest := text
	for range index + 1 {
		token, rest = next(rest)
	}
	return token, len(text) - len(rest) - len(token)
}

// Count returns the number of tokens.
func Count(text []byte) (n int) {
	for token, rest := next(text); len(token) > 0; token, rest = next(rest) {
		n++
	}
	return n
}

// next returns an empty token at the end of the text.
func next(text []byte) (token, rest []byte) {
	start := 0
	for start < len(text) && isSpace(text[start]) {
		start++
	}
	end := start
	for end < len(text) && !isSpace(text[end]) {
		end++
	}
	return text[start:end], text[end:]
}

// isSpace is C's isspace, since the text need not be UTF-8.
func isSpace(b byte) bool { return b == ' ' || '\t' <= b && b <= '\r' }
