package candidate

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var fenceLine = regexp.MustCompile("^[ \t]*(`{3,}|~{3,})[ \t]*([\\w+#.-]*)([^`~]*)$")

// fenceTags lists the info strings that name the language of each extension.
var fenceTags = map[string][]string{
	".c":   {"c", "cpp", "c++", "c99", "c11"},
	".cpp": {"c", "cpp", "c++", "cc", "cxx"},
	".cu":  {"c", "cpp", "c++", "cu", "cuda"},
	".py":  {"py", "python", "python3", "triton"},
}

type block struct {
	tag         string
	indent      int
	first, last int // lines inside the fence: [first, last)
}

// unfence returns the code of the one fenced block that is meant, with blank lines
// in place of what came before it. Text without a fence comes back unchanged.
func unfence(text []byte, extensions []string) (code []byte, unwrapped bool, err error) {
	if !bytes.Contains(text, []byte("```")) && !bytes.Contains(text, []byte("~~~")) {
		return text, false, nil
	}
	lines := strings.Split(string(text), "\n")
	blocks := findBlocks(lines, slices.Contains(extensions, ".py"))
	if len(blocks) == 0 {
		return text, false, nil
	}
	// Beside one block in the right language, a shell command or sample output is prose.
	meant := slices.DeleteFunc(slices.Clone(blocks), func(b block) bool {
		return !slices.ContainsFunc(extensions, func(e string) bool { return slices.Contains(fenceTags[e], b.tag) })
	})
	if len(meant) == 0 {
		meant = blocks
	}
	if len(meant) > 1 {
		return nil, false, fmt.Errorf("the file holds %d Markdown code blocks, on lines %d and %d first; leave only the one to build",
			len(meant), meant[0].first, meant[1].first)
	}
	b := meant[0]
	code = bytes.Repeat([]byte("\n"), b.first)
	for _, line := range lines[b.first:b.last] {
		code = append(append(code, line[min(b.indent, indentOf(line)):]...), '\n')
	}
	return code, true, nil
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

// findBlocks skips fences inside a block comment or a long string, where they are
// part of valid source.
func findBlocks(lines []string, python bool) []block {
	var blocks []block
	quoted := quotedLines(lines, python)
	for i := 0; i < len(lines); i++ {
		open := fenceLine.FindStringSubmatch(lines[i])
		if open == nil || quoted[i] {
			continue
		}
		b := block{tag: strings.ToLower(open[2]), indent: indentOf(lines[i]), first: i + 1}
		for i++; i < len(lines); i++ {
			if rest := strings.TrimSpace(lines[i]); strings.HasPrefix(rest, open[1]) && strings.Trim(rest, "`~") == "" {
				break
			}
		}
		b.last = i // a reply that was cut short has no closing fence
		if strings.TrimSpace(strings.Join(lines[b.first:b.last], "")) != "" {
			blocks = append(blocks, b)
		}
	}
	return blocks
}

var (
	// "/*" after a word, as in the prose "src/*.c", opens no comment.
	cQuotes      = regexp.MustCompile(`(?ms)//[^\n]*|(?:^|[\s;{}(),])/\*.*?\*/|\bR"\w*\(.*?\)\w*"|^#if 0\b.*?^#endif`)
	pythonQuotes = regexp.MustCompile(`(?s)#[^\n]*|""".*?"""|'''.*?'''`)
)

// quotedLines marks the lines that start inside a comment or string of several lines.
func quotedLines(lines []string, python bool) []bool {
	quotes := cQuotes
	if python {
		quotes = pythonQuotes
	}
	text, quoted := strings.Join(lines, "\n"), make([]bool, len(lines))
	line, at := 0, 0
	for _, span := range quotes.FindAllStringIndex(text, -1) {
		line += strings.Count(text[at:span[0]+1], "\n")
		for range strings.Count(text[span[0]+1:span[1]], "\n") {
			line++
			quoted[line] = true
		}
		at = span[1]
	}
	return quoted
}
